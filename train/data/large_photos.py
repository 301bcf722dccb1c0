"""Decoding a large photo once, however many views of it training takes."""

from __future__ import annotations

import itertools
import math
import shutil
import threading
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from mote_edge.runtime.media.images import Whole, as_jpeg, read_image, resize_and_crop, shrink, squash
from mote_edge.runtime.media.preprocessing import Preprocessing
from mote_edge.runtime.system.types import Picture, Pixels
from mote_edge.train.data.scratch import scratch_folder

MOST_BYTES = 2 << 30
_LEAST_SIDE = 512
_LONGEST_JPEG = 65_500


def plain_pixels(path: Path, preprocessing: Preprocessing) -> Pixels:
    """Give exactly what the device makes of a photo."""
    if kept := _shelf.get(_key(path, preprocessing, "plain")):
        return np.frombuffer(kept, np.uint8).reshape(preprocessing.size, preprocessing.size, 3)
    return _crop_and_keep(path, read_image(path), preprocessing)


def picture_to_augment(path: Path, preprocessing: Preprocessing, least_area: float) -> Picture:
    """Give a small photo as it is, and a large one reduced: the same, whether or not it was kept.

    It stays large enough that a crop of `least_area` has the backbone's size.
    A region of interest is squashed first, so that its views have the shape that the device sees.
    """
    side = _reduced_side(preprocessing, least_area)
    key = _key(path, preprocessing, f"reduced to {side}")
    if not (reduced := _shelf.get(key)):
        picture = read_image(path)
        whole = isinstance(picture, Whole)
        if not _is_large(picture, side):
            return squash(picture, min(side, max(picture.shape))) if whole else picture
        reduced = as_jpeg(squash(picture, side) if whole else shrink(picture, side))
        _shelf.put(key, reduced)
        _crop_and_keep(path, picture, preprocessing)
    return np.asarray(cv2.imdecode(np.frombuffer(reduced, np.uint8), cv2.IMREAD_COLOR))


def _crop_and_keep(path: Path, picture: Picture, preprocessing: Preprocessing) -> Pixels:
    pixels = resize_and_crop(picture, preprocessing.size, preprocessing.crop_fraction)
    if _is_large(picture, _reduced_side(preprocessing)):
        _shelf.put(_key(path, preprocessing, "plain"), pixels.tobytes())
    return pixels


def _reduced_side(preprocessing: Preprocessing, least_area: float = 1.0) -> int:
    return max(_LEAST_SIDE, 2 * preprocessing.size, math.ceil(preprocessing.size / math.sqrt(least_area)))


def _is_large(picture: Picture, reduced_side: int) -> bool:
    short, long = sorted(picture.shape[:2])
    return bool(short > 1.5 * reduced_side and long <= _LONGEST_JPEG)


def _key(path: Path, preprocessing: Preprocessing, form: str) -> Hashable:
    try:
        status = path.stat()
    except OSError:  # `read_image` says why
        return object()
    return path, status.st_ino, status.st_ctime_ns, preprocessing.size, preprocessing.crop_fraction, form


class _Shelf:
    """Bytes in scratch files. The oldest make room, and a disk that is full only costs time."""

    def __init__(self) -> None:
        self._files: dict[Hashable, tuple[Path, int]] = {}
        self._bytes = 0
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> bytes | None:
        with suppress(KeyError, OSError):
            return self._files[key][0].read_bytes()
        return None

    def put(self, key: Hashable, data: bytes) -> None:
        with self._lock, suppress(OSError):
            if key in self._files:
                self._drop(key)
            folder = scratch_folder()
            room = min(MOST_BYTES, (shutil.disk_usage(folder).free + self._bytes) // 4) - len(data)
            while self._files and self._bytes > room:
                self._drop(next(iter(self._files)))
            if self._bytes <= room:
                file = folder / f"photo-{next(self._numbers)}"
                file.write_bytes(data)
                self._files[key] = file, len(data)
                self._bytes += len(data)

    def _drop(self, key: Hashable) -> None:
        file, size = self._files.pop(key)
        self._bytes -= size
        file.unlink(missing_ok=True)


_shelf = _Shelf()
