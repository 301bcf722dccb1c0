"""The model folder, and the changes to it that need no photos."""
