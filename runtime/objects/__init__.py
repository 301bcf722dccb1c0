"""Finding, naming, tracking and counting the things in a frame."""
