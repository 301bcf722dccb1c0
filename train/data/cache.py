"""Keeping on disk what is slow to compute again."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from typing import IO

MOST_BYTES = 4 << 30


class DiskCache:
    """Bytes in a nameless temporary file, of at most `MOST_BYTES` and a quarter of the free disk.

    What does not fit is not kept, so a full disk only costs time.
    """

    def __init__(self) -> None:
        self._places: dict[Hashable, tuple[int, int]] = {}
        self._end, self._lock = 0, threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def get(self, key: Hashable) -> bytes | None:
        return os.pread(self._file.fileno(), *self._places[key]) if key in self._places else None

    def put(self, key: Hashable, data: bytes) -> None:
        with self._lock, suppress(OSError):
            room = min(MOST_BYTES, (shutil.disk_usage(tempfile.gettempdir()).free + self._end) // 4)
            if self._end + len(data) <= room and os.pwrite(self._file.fileno(), data, self._end) == len(data):
                self._places[key] = len(data), self._end
                self._end += len(data)
