"""Building, caching and running TensorRT engines."""
