"""Backbones, adapters, experts and the model folder."""
