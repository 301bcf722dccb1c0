"""A temporary folder for pictures that training makes from the user's."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory


def scratch_folder() -> Path:
    """Give this process's folder in `TMPDIR`. It is made on first use, and removed when the process ends."""
    folder = Path(_temporary().name)
    folder.mkdir(mode=0o700, exist_ok=True)  # the system clears out old ones under a long-lived process
    return folder


@cache
def _temporary() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="mote-edge-", ignore_cleanup_errors=True)
