"""Fitting a position embedding to another grid of patches."""

import math

import cv2
import numpy as np
from PIL import Image

from mote_edge.runtime.system.types import Floats


def resampled(places: Floats, side: int, *, antialias: bool) -> Floats:
    """Resize a square's [places, width] as torch's bicubic does: Pillow's if antialiased, else OpenCV's."""
    rows = math.isqrt(len(places))
    identity = np.eye(rows, dtype=np.float32)
    if antialias:
        taps = np.asarray(Image.fromarray(identity).resize((rows, side), Image.Resampling.BICUBIC))
    else:
        taps = cv2.resize(identity, (rows, side), interpolation=cv2.INTER_CUBIC)
    grid: Floats = np.einsum("ay,bx,yxw->abw", taps, taps, places.reshape(rows, rows, -1), optimize=True)
    return grid.reshape(side * side, -1)
