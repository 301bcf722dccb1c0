"""Boxes: [boxes, 4] of x0, y0, x1, y1, in pixels of the upright picture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.system.types import Floats, Mask, Picture


class Boxed(NamedTuple):
    """A picture that teaches one class."""

    picture: Picture
    boxes: Floats
    own: Mask
    """Which boxes hold the class. The others hold things too, and so are not background."""


def sizes(boxes: Floats) -> Floats:
    return np.asarray(boxes[..., 2:] - boxes[..., :2])


def centres(boxes: Floats) -> Floats:
    return np.asarray((boxes[..., :2] + boxes[..., 2:]) / 2)


def areas(boxes: Floats) -> Floats:
    extents = np.maximum(sizes(boxes), 0)
    return np.asarray(extents[..., 0] * extents[..., 1])


def around(middles: Floats, extents: Floats) -> Floats:
    return np.concatenate([middles - extents / 2, middles + extents / 2], axis=-1)


def inside(boxes: Floats, width: float, height: float) -> Floats:
    """Cut boxes to a picture."""
    return np.asarray(np.minimum(np.maximum(boxes, 0), (width, height) * 2))


def cut_out(picture: Picture, box: Sequence[float]) -> Picture:
    """Give the pixels in a box: at least one."""
    last = np.subtract(picture.shape[1::-1], 1)
    x0, y0 = np.rint(box[:2]).astype(int).clip(0, last)
    return picture[y0 : max(round(box[3]), y0 + 1), x0 : max(round(box[2]), x0 + 1)]


def intersections(first: Floats, second: Floats) -> Floats:
    """Give the [first, second] areas that boxes share. Leading axes broadcast."""
    one, other = first[..., :, None, :], second[..., None, :, :]
    width, height = (
        np.maximum(
            np.minimum(one[..., high], other[..., high]) - np.maximum(one[..., low], other[..., low]), 0
        )
        for low, high in ((0, 2), (1, 3))
    )
    return np.asarray(width * height)


def overlaps(first: Floats, second: Floats) -> Floats:
    """Give [first, second] intersections over unions."""
    shared = intersections(first, second)
    return np.asarray(
        shared / np.maximum(areas(first)[..., None] + areas(second)[..., None, :] - shared, 1e-12)
    )


def overlap(first: Floats, second: Floats) -> float:
    """The same for two single boxes, for which arrays are ten times as slow."""
    (x0, y0, x1, y1), (left, top, right, bottom) = first.tolist(), second.tolist()
    shared = max(min(x1, right) - max(x0, left), 0) * max(min(y1, bottom) - max(y0, top), 0)
    return float(shared / max((x1 - x0) * (y1 - y0) + (right - left) * (bottom - top) - shared, 1e-12))


def shifted(boxes: Floats, shifts: Floats) -> Floats:
    return np.asarray(boxes + np.concatenate([shifts, shifts], axis=-1))
