"""Turned, scaled and shifted views of a photo, which make up for having few."""

import cv2
import numpy as np

from mote_edge.runtime.system.types import Picture

_VIEWS = ((0, 1.2, 1), (-35, 1.25, 0), (0, 1.9, 0), (0, 1.2, -1), (0, 0.75, 0), (35, 1.0, 0), (0, 1.4, 0))
"""Degrees, zoom and steps of `_SHIFT`, the most useful first."""
_SHIFT = np.array([[0, 0, 0.15], [0, 0, 0.1]])
_PASSES = 40


def views_each(photos: int) -> int:
    """Give each of so many photos as many further views as bring them to about `_PASSES` passes."""
    return max(0, min(len(_VIEWS), _PASSES // photos - 1))


def further_views(picture: Picture, views: int) -> list[Picture]:
    return [further_view(picture, place) for place in range(views)]


def further_view(picture: Picture, place: int) -> Picture:
    (height, width), (degrees, zoom, steps) = picture.shape[:2], _VIEWS[place]
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, zoom) + steps * _SHIFT * min(
        height, width
    )
    return cv2.warpAffine(picture, turn, (width, height), borderMode=cv2.BORDER_REFLECT).view(type(picture))
