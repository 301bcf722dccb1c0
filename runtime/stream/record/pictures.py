"""The record's pictures: JPEGs one after another in a few large files, of which the oldest give way.

In SQLite each would be written twice, and once more when it is deleted.
"""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from mote_edge.runtime.stream.record.entries import Place

FOLDER = "pictures"
RESERVE = 32 << 20
"""No picture is written to a disk's last bytes."""
_DAY_S = 86_400
_FILE_S = 3600
"""A file holds at most an hour's pictures, so that they are deleted on time."""
_FILES, _LARGEST_FILE = 16, 8 << 20


def read_picture(state: Path, place: Place) -> bytes | None:
    """None if it has given way, or if the power went before it reached the disk."""
    with suppress(OSError), _path(state / FOLDER, place.file).open("rb") as file:
        jpeg = os.pread(file.fileno(), place.size, place.start)
        return jpeg if jpeg.startswith(b"\xff\xd8") and jpeg.endswith(b"\xff\xd9") else None
    return None


class PictureFiles:
    """For the writer's thread. Beyond a first burst it writes one quota a day, to spare a memory card."""

    def __init__(self, state: Path, quota: int) -> None:
        self._folder, self._quota = state / FOLDER, quota
        self._allowance, self._counted_at = float(quota), time.monotonic()
        self._largest = min(_LARGEST_FILE, quota // _FILES)
        self._last: Place | None = None
        self._begun = 0.0

    def add(self, number: int, jpeg: bytes) -> Place:
        """Write an entry's picture, unless there is no room or too many have come."""
        now = time.monotonic()
        earned = (now - self._counted_at) * self._quota / _DAY_S
        self._allowance, self._counted_at = min(self._quota, self._allowance + earned), now
        last, self._last = self._last, None
        with suppress(OSError):
            self._folder.mkdir(0o700, exist_ok=True)
            if len(jpeg) > self._allowance or shutil.disk_usage(self._folder).free < RESERVE:
                self._last = last
                return Place()
            if not last or last.start + last.size + len(jpeg) > self._largest or now - self._begun > _FILE_S:
                self.delete(room=max(self._largest, len(jpeg)))
                last, self._begun = Place(number), now
            with open(_path(self._folder, last.file), "ab", opener=_private) as file:
                place = Place(last.file, file.tell(), len(jpeg))
                file.write(jpeg)
            self._last, self._allowance = place, self._allowance - len(jpeg)
        return self._last or Place()

    def delete(self, *, before: float = 0, room: int = 0) -> None:
        """Delete the files from before a time, and the oldest until so many bytes of the quota are free."""
        files = [(path, path.stat()) for path in self._files()]
        excess = sum(found.st_size for _, found in files) + room - self._quota
        for path, found in files:
            if excess > 0 or found.st_mtime < before:
                path.unlink()
                excess -= found.st_size

    def give_way(self) -> None:
        """Delete the oldest file, as the disk is full and entries matter more."""
        for path in self._files()[:1]:
            path.unlink()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]" * 15 + ".mjpeg"))


def _path(folder: Path, number: int) -> Path:
    return folder / f"{number:015d}.mjpeg"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
