"""Measuring speed and memory on a device."""
