"""What a box's pixels tell a tracker: whether its thing has changed, and whether its place is bare."""

import math

import cv2
import numpy as np

from mote_edge.runtime.system.types import Floats, Picture

_SIDE = 12
"""Cells across a thumbnail. It shows a box and a margin, so the box has the middle 8."""
_MARGIN = 1.5
_CORE = slice(3, 9)
_PLAIN = 6.0
"""Levels, of 255, by which two colours may differ and still be one."""


def thumbnail(picture: Picture, box: Floats) -> Floats:
    """Give the mean colours in and around a box, which is in shares of the picture's sides."""
    (x0, y0, x1, y1), (height, width), samples = box.tolist(), picture.shape[:2], 4 * _SIDE
    across, down = _MARGIN * (x1 - x0) * width / samples, _MARGIN * (y1 - y0) * height / samples
    left, top = (
        ((x0 + x1) * width - (samples - 1) * across - 1) / 2,
        ((y0 + y1) * height - (samples - 1) * down - 1) / 2,
    )
    sampled = cv2.warpAffine(
        picture,
        np.array([[across, 0, left], [0, down, top]]),
        (samples, samples),
        flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    ).astype(np.float32)
    return np.asarray(cv2.resize(sampled, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), np.float32)


def difference(first: Floats, second: Floats) -> Floats:
    """Give the mean difference in levels between the things in thumbnails. Leading axes broadcast."""
    apart = np.abs(first[..., _CORE, _CORE, :] - second[..., _CORE, _CORE, :])
    return np.asarray(apart.sum(axis=(-3, -2, -1)) / math.prod(apart.shape[-3:]))


def same_colours(before: Floats, now: Floats) -> bool:
    """Tell whether most of a thing's colours were in an earlier one, as when it is turned or half hidden.

    Light that has changed on the ground around it is allowed for.
    """
    earlier, ground = before[_CORE, _CORE].reshape(-1, 3), np.median(_rim(before), axis=0)
    later = now[_CORE, _CORE].reshape(-1, 3) * (ground + 1) / (np.median(_rim(now), axis=0) + 1)
    later = later[np.abs(later - ground).mean(axis=1) > 2 * _PLAIN]
    nearest = np.abs(later[:, None] - earlier).mean(axis=-1).min(axis=1)
    return bool(len(later) and np.median(nearest) < _PLAIN)


def is_bare(before: Floats, now: Floats) -> bool:
    """Tell whether a thing that stood out has given way to the colour that was most of its surroundings.

    A hand that hides it has a colour of its own.
    """
    ground = np.median(_rim(before), axis=0)
    then, left = (np.abs(each[_CORE, _CORE] - ground).mean() for each in (before, now))
    return bool(left < min(_PLAIN + np.median(np.abs(_rim(before) - ground)), then / 3))


def _rim(cells: Floats) -> Floats:
    return np.concatenate([cells[0], cells[-1], cells[1:-1, 0], cells[1:-1, -1]])
