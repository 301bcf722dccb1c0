"""Turned and scaled views of a photo, which make up for having few."""

import cv2

from mote_edge.runtime.media.resizing import shrink
from mote_edge.runtime.system.types import Picture

_VIEWS = ((0, 1.4), (15, 1.15), (-15, 0.9), (0, 0.75), (35, 1.0), (-35, 1.25), (0, 1.9))
"""Degrees and zoom, the most useful first."""
_PASSES = 40


def further_views(picture: Picture, photos: int, size: int) -> list[Picture]:
    """Give so many views of one of a batch's `photos` that the batch takes about `_PASSES` passes."""
    views = _VIEWS[: max(0, _PASSES // photos - 1)]
    small = shrink(picture, 2 * size) if views else picture
    height, width = small.shape[:2]
    turns = (cv2.getRotationMatrix2D((width / 2, height / 2), *view) for view in views)
    return [
        cv2.warpAffine(small, turn, (width, height), borderMode=cv2.BORDER_REFLECT).view(type(picture))
        for turn in turns
    ]
