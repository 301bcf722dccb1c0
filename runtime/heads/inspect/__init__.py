"""Checking a part against the good ones of its product."""
