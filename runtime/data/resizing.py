"""Cropping and resizing pictures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from mote_edge.runtime.system.types import Picture, Pixels

if TYPE_CHECKING:
    _Array = np.ndarray[Any, np.dtype[Any]]
else:  # numpy 1.21 cannot subscript it
    _Array = np.ndarray


class Whole(_Array):
    """A region of interest: a picture that is squashed to the backbone's square, where others are cropped."""


def shrink(picture: Picture, short_side: int) -> Picture:
    """Scale a picture down, if need be, and keep its shape."""
    height, width = picture.shape[:2]
    scale = short_side / min(height, width)
    if scale >= 1:
        return picture
    return cv2.resize(picture, (round(width * scale), round(height * scale)), interpolation=cv2.INTER_AREA)


def squash(picture: Picture, side: int) -> Picture:
    """Scale to a square. Shrinking comes first, as OpenCV aliases if the other side grows at once."""
    height, width = picture.shape[:2]
    shrunk = cv2.resize(picture, (min(width, side), min(height, side)), interpolation=cv2.INTER_AREA)
    return cv2.resize(shrunk, (side, side), interpolation=cv2.INTER_CUBIC)


def resize_and_crop(picture: Picture, size: int, crop_fraction: float, *, quick: bool = False) -> Pixels:
    """Cut the centre square, `crop_fraction` of the short side, and scale it to `size`. Squash a `Whole`.

    `quick` interpolates to twice the size and halves that, which is a little softer.
    """
    if not (whole := isinstance(picture, Whole)):
        height, width = picture.shape[:2]
        side = max(1, round(min(height, width) * crop_fraction))
        top, left = (height - side) // 2, (width - side) // 2
        picture = picture[top : top + side, left : left + side]
    picture = _halved(picture, size)
    if quick and size < min(picture.shape[:2]) and max(picture.shape[:2]) <= 4 * size:
        return resize(cv2.resize(picture, (2 * size, 2 * size), interpolation=cv2.INTER_LINEAR), size)
    return resize(squash(picture, size) if whole else picture, size)


def _halved(picture: Picture, size: int) -> Picture:
    """OpenCV averages 2 x 2 pixels far faster than other areas. Below twice `size`, halving would blur."""
    while min(picture.shape[:2]) >= 4 * size:
        height, width = (side // 2 for side in picture.shape[:2])
        picture = cv2.resize(
            picture[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
        )
    return picture


def resize(picture: Picture, size: int) -> Pixels:
    """Scale a whole picture to a square of `size`."""
    # Only area averaging shrinks without aliasing; it is blocky when it enlarges.
    method = cv2.INTER_AREA if max(picture.shape[:2]) > size else cv2.INTER_CUBIC
    square = cv2.resize(picture, (size, size), interpolation=method)
    return np.asarray(cv2.cvtColor(square, cv2.COLOR_BGR2RGB), np.uint8)
