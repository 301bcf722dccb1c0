"""The ViT and its adapters: as arrays, and as a PyTorch module."""
