"""Noticing that a device is unwell: its cameras, its classes, its store and its answers."""
