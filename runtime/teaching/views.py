"""Turned, scaled and shifted views of a photo, which make up for having few."""

import cv2
import numpy as np

from mote_edge.runtime.media.resizing import shrink
from mote_edge.runtime.system.types import Picture

_VIEWS = ((0, 1.2, 1), (-35, 1.25, 0), (0, 1.9, 0), (0, 1.2, -1), (0, 0.75, 0), (35, 1.0, 0), (0, 1.4, 0))
"""Degrees, zoom and steps of `_SHIFT`, the most useful first."""
_SHIFT = np.array([[0, 0, 0.15], [0, 0, 0.1]])
_PASSES = 40


def further_views(picture: Picture, photos: int, size: int) -> list[Picture]:
    """Give so many views of one of a batch's `photos` that the batch takes about `_PASSES` passes."""
    views = _VIEWS[: max(0, _PASSES // photos - 1)]
    small = shrink(picture, 2 * size) if views else picture
    height, width = small.shape[:2]
    turns = (
        cv2.getRotationMatrix2D((width / 2, height / 2), degrees, zoom) + steps * _SHIFT * min(height, width)
        for degrees, zoom, steps in views
    )
    return [
        cv2.warpAffine(small, turn, (width, height), borderMode=cv2.BORDER_REFLECT).view(type(picture))
        for turn in turns
    ]
