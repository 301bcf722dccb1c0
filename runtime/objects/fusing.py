"""Joining the boxes of several passes over one picture. Boxes are in shares of its sides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.media.boxes import areas, centres, overlaps, sizes
from mote_edge.runtime.objects.heads import suppress
from mote_edge.runtime.system.types import Floats, Mask

WHOLE = np.array([0.0, 0, 1, 1])
_ZOOMED = 0.65
"""The side of a window in which small things are searched for again."""
_SMALL = 0.12
"""The side of a square as large as such a thing."""
_LONGEST = 0.16
"""In a window, a longer thing is larger than any that was taught, and falls into parts."""
_MARGIN = 0.015
_SAME = 0.5
"""An overlap."""
_UNSEEN = 0.15
"""The strength of a box that a pass did not give."""


class Search(NamedTuple):
    window: Floats
    boxes: Floats
    strengths: Floats


def windows_for(boxes: Floats) -> Floats:
    """Give the windows in those quarters of the picture that have small things."""
    corners = np.unique(centres(boxes[areas(boxes) < _SMALL**2]) > 0.5, axis=0) * (1 - _ZOOMED)
    return np.hstack([corners, corners + _ZOOMED])


def fuse(searches: Sequence[Search]) -> tuple[Floats, Floats]:
    """Average each box, and its strength, over the searches that could see it."""
    seen = [_sees(each.window, each.boxes) for each in searches]
    kept = [(each.boxes[mask], each.strengths[mask]) for each, mask in zip(searches, seen, strict=True)]
    boxes, strengths = map(np.concatenate, zip(*kept, strict=True))
    weights = (overlaps(boxes, boxes) > _SAME) * strengths**2 + 1e-9 * np.eye(len(boxes))
    votes = np.array(
        [((overlaps(boxes, own) > _SAME) * strong).max(axis=1, initial=_UNSEEN) for own, strong in kept]
    )
    able = (votes > _UNSEEN) | [_sees(each.window, boxes) for each in searches]
    boxes = weights @ boxes / weights.sum(axis=1, keepdims=True)
    strengths = (votes * able).sum(axis=0) / able.sum(axis=0)
    best = suppress(boxes, strengths)
    return boxes[best], strengths[best]


def _sees(window: Floats, boxes: Floats) -> Mask:
    """A window has no say on a thing that it cuts, or that is long."""
    clear = ((boxes - window) * (1, 1, -1, -1) > _MARGIN) | (window == WHOLE)
    return np.asarray(clear.all(axis=1) & ((sizes(boxes).max(axis=1) < _LONGEST) | (window == WHOLE).all()))
