"""Following the things that are found from frame to frame, and counting each once."""
