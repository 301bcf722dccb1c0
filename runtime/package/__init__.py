"""What is stored and shipped: bundles, updates, signatures, taught files, backups and migrations."""
