"""From features to class scores. Training reports and the device call the same functions."""
