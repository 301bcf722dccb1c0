"""The bundle's format, and the manifest-and-files store that it shares with the model folder."""
