"""From a model folder to a bundle."""
