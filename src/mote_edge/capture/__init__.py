"""Taking photos of a class with a camera."""
