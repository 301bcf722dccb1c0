"""Folders on disk: manifests, bundles, updates and signatures."""
