"""The files in which labelling tools keep boxes: one reader for each format."""
