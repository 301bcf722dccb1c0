"""Pixels to named features, on some backend."""
