"""From folders to checked photos, and from those to batches of pixels."""
