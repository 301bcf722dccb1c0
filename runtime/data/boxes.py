"""Boxes: [boxes, 4] of x0, y0, x1, y1, in pixels of the upright picture."""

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


def intersections(first: Floats, second: Floats) -> Floats:
    """Give the [first, second] areas that boxes share."""
    (x0, y0, x1, y1), (left, top, right, bottom) = first.T[..., None], second.T
    widths = np.maximum(np.minimum(x1, right) - np.maximum(x0, left), 0)
    return np.asarray(widths * np.maximum(np.minimum(y1, bottom) - np.maximum(y0, top), 0))


def overlaps(first: Floats, second: Floats) -> Floats:
    """Give [first, second] intersections over unions."""
    shared = intersections(first, second)
    return np.asarray(shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12))
