"""What a box's pixels tell a tracker: whether its thing has changed, and whether its place is bare."""

import cv2
import numpy as np

from mote_edge.runtime.data.boxes import around, centres, sizes
from mote_edge.runtime.system.types import Floats, Picture

_SIDE = 12
"""Cells across a thumbnail. It shows a box and a margin, so the box has the middle 8."""
_MARGIN = 1.5
_CORE = slice(3, 9)
_PLAIN = 6.0
"""Levels, of 255, by which a bare place may differ from the ground around it, beyond its grain."""


def thumbnail(picture: Picture, box: Floats) -> Floats:
    """Give the mean colours in and around a box, which is in shares of the picture's sides."""
    x0, y0, x1, y1 = around(centres(box), _MARGIN * sizes(box)) * (picture.shape[1::-1] * 2)
    steps = (np.arange(4 * _SIDE) + 0.5) / (4 * _SIDE)
    rows = (y0 + steps * (y1 - y0)).astype(int).clip(0, picture.shape[0] - 1)
    columns = (x0 + steps * (x1 - x0)).astype(int).clip(0, picture.shape[1] - 1)
    sampled = picture[rows[:, None], columns].astype(np.float32)
    return np.asarray(cv2.resize(sampled, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), np.float32)


def difference(first: Floats, second: Floats) -> Floats:
    """Give the mean difference in levels between the things in thumbnails. Leading axes broadcast."""
    return np.asarray(
        np.abs(first[..., _CORE, _CORE, :] - second[..., _CORE, _CORE, :]).mean(axis=(-3, -2, -1))
    )


def is_bare(before: Floats, now: Floats) -> bool:
    """Tell whether a thing that stood out has given way to the colour that was most of its surroundings.

    A hand that hides it has a colour of its own.
    """
    rim = np.concatenate([before[0], before[-1], before[1:-1, 0], before[1:-1, -1]])
    ground = np.median(rim, axis=0)
    then, left = (np.abs(each[_CORE, _CORE] - ground).mean() for each in (before, now))
    return bool(left < min(_PLAIN + np.median(np.abs(rim - ground)), then / 3))
