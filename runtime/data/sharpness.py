"""Telling how sharp a picture is."""

import cv2
import numpy as np

from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.system.types import Picture

BLURRED = 0.35
"""The `sharpness` below which a picture is plainly out of focus or smeared. Most photos are above 0.45."""

_SHARPNESS_SIDE = 224
_FAINT = 0.05  # squared slope, in levels a pixel, that is rounding rather than detail


def sharpness(picture: Picture) -> float:
    """Give the share of a picture's detail that a slight blur would take away, from 0 to 1.

    It is measured at a backbone's scale, in the worse direction, and hardly depends on the contrast.
    A blank picture has nothing to lose by blur, and counts as sharp.
    """
    small = shrink(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), _SHARPNESS_SIDE)
    shares = []
    for along in (small, small.T):
        slope = cv2.Sobel(along, cv2.CV_32F, 1, 0, ksize=3, scale=1 / 8)
        left = np.square(cv2.blur(slope, (5, 1))).mean() / (np.square(slope).mean() + _FAINT)
        shares.append(1 - float(left))
    return max(0.0, min(shares))
