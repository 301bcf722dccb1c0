"""A temporary folder for unpacked zips and videos' frames, which not even a kill leaves for long."""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

_PREFIX = "mote-edge-scratch-"


def scratch_folder() -> Path:
    """Give this process's folder in `TMPDIR`. It is made on first use, and removed when the process ends."""
    if not Path(_temporary().name).is_dir():  # the system clears out old ones under a long-lived process
        _temporary.cache_clear()
    return Path(_temporary().name)


def clear_abandoned() -> None:
    """Remove the folders of processes that were killed. One that lives holds a lock on its own."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(descriptor).st_uid == os.getuid():
                    shutil.rmtree(folder)
            finally:
                os.close(descriptor)


@cache
def _temporary() -> tempfile.TemporaryDirectory[str]:
    clear_abandoned()
    while True:  # another process may clear it before it is locked
        folder = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
        with suppress(FileNotFoundError):
            fcntl.flock(os.open(folder.name, os.O_RDONLY), fcntl.LOCK_SH)  # until the process ends
            if Path(folder.name).is_dir():
                return folder
