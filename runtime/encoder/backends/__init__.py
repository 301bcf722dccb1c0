"""Encoder, which turn a batch of pixels into the graph's outputs: a file for each backend."""
