"""The errors that a user can act on."""


class MoteError(Exception):
    """Bad input or a missing part. The message names the cause and the fix."""


class UnreadableImageError(MoteError):
    """A file that cannot be read as a picture."""


class DamagedError(MoteError):
    """A folder that is not whole, which a copy that is still under way may mend."""


def first_cause(error: BaseException) -> BaseException:
    """Give the error that a library wrapped in its own."""
    inner = error.__cause__ or error.__context__
    return error if inner is None or isinstance(error, OSError) else first_cause(inner)
