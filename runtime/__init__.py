"""What runs on the device: numpy, OpenCV and a backend, never torch."""
