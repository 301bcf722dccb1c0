"""Measuring bundles on labelled photos."""
