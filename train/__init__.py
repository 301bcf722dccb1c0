"""Learning tasks from folders of photos."""
