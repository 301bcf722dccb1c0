"""The errors that a user can act on."""


class MoteError(Exception):
    """Bad input or a missing part. The message names the cause and the fix."""


class UnreadableImageError(MoteError):
    """A file that cannot be read as a picture."""
