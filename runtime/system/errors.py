"""The errors that a user can act on."""


class MoteError(Exception):
    """Bad input or a missing part. The message names the cause and the fix."""


class UnreadableImageError(MoteError):
    """A file that cannot be read as a picture."""


class DamagedError(MoteError):
    """A folder that is not whole, which a copy that is still under way may mend."""
