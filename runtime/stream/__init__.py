"""From cameras to outputs: the frame loop, and what it does over time."""
