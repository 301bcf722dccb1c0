"""Scaling pictures of more than 8 bits, whose files seldom say which value is white.

An industrial camera puts its 10 or 12 bits at the bottom of 16, and a float TIFF may end at 1, 255 or 65535.
A dark picture cannot tell which, so white is judged from the brightest of a camera's pictures.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mote_edge.runtime.system.types import Picture

_FULL = 65535
_WHITES = (1023, 4095, _FULL)
_FLOAT_WHITES = {4: 1, 280: 255, 1100: 1023, 4400: 4095}
"""By the highest value that each allows, since filters overshoot."""
_MOST_SIZES = 64


class White(NamedTuple):
    level: float
    reached: bool = False
    """Whether highlights are clipped at it, which leaves no doubt."""


def white_of(picture: NDArray[Any]) -> White:
    """Give the lowest of the usual whites that a picture fits."""
    if picture.dtype.kind == "f":
        peak = float(np.max(picture, where=np.isfinite(picture), initial=0))
        level = next((white for most, white in _FLOAT_WHITES.items() if peak <= most), _FULL)
        return White(level, peak >= level - level / 256)
    peak = int(picture.max())
    level = next((white for white in _WHITES if peak <= white), 2 ** peak.bit_length() - 1)
    if peak and level < _FULL and _was_widened(picture):
        return White(_FULL)
    return White(level, peak >= level - level // 256)


def brightest(whites: Iterable[White]) -> White:
    """Give the highest of some whites. It reads no further than it must."""
    best = White(0)
    for white in whites:
        best = max(best, white)
        if best.level >= _FULL:
            break
    return best


def to_8_bits(picture: NDArray[Any], white: float) -> Picture:
    values = np.nan_to_num(picture.astype(np.float32), copy=False).clip(0, white)
    return np.asarray(cv2.convertScaleAbs(values, alpha=255 / white), np.uint8)


class RunningWhite:
    """Scales pictures that come one at a time, by the brightest so far of their size."""

    def __init__(self) -> None:
        self._levels: dict[tuple[object, ...], float] = {}

    def level(self, picture: NDArray[Any]) -> float:
        white, camera = white_of(picture), (picture.dtype, *picture.shape)
        before = self._levels.pop(camera, 0)
        # Several pixels clipped at a lower white mean that the camera's mode has changed.
        changed = white.reached and np.count_nonzero(picture == picture.max()) > 2
        level = white.level if changed else max(before, white.level)
        self._levels = {camera: level, **dict(list(self._levels.items())[:_MOST_SIZES])}
        return level


def _was_widened(picture: NDArray[Any]) -> bool:
    """Tell a dark picture whose 8 or 10 bits were spread over 16, by the gaps between its values."""
    if not (picture % 257).any():
        return True
    return not (picture % 64).any() and len(np.unique(picture)) >= 8
