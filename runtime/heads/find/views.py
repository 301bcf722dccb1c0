"""Close views of one thing."""

import cv2
import numpy as np

from mote_edge.runtime.data.boxes import around, centres, sizes
from mote_edge.runtime.data.resizing import resize
from mote_edge.runtime.system.types import Floats, Picture, Pixels

_MARGIN = 1.15


def view(picture: Picture, box: Floats, size: int, angle: float = 0) -> Pixels:
    """Squash a box and a little around it to a square, turned by `angle` degrees."""
    turn = cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2]
    # The box of the ellipse in it, once turned.
    extent = np.maximum(np.hypot(*(turn * sizes(box)).T) * _MARGIN, 2)
    scale = min(1.0, 4 * size / extent.max())
    warp = np.hstack([turn, (extent / 2 - turn @ centres(box))[:, None]]) * scale
    shape = np.ceil(extent * scale).astype(int).tolist()
    return resize(cv2.warpAffine(picture, warp, shape, borderMode=cv2.BORDER_REPLICATE), size)


def varied_view(picture: Picture, box: Floats, size: int, random: np.random.Generator) -> Pixels:
    """The same, framed as loosely as a found box is, turned, and lit otherwise."""
    extent = sizes(box)
    loose = around(centres(box) + extent * random.normal(0, 0.05, 2), extent * random.lognormal(0, 0.1, 2))
    angle = random.uniform(-180, 180) if random.random() < 0.3 else random.normal(0, 10)
    pixels = view(picture, loose, size, angle)
    return np.asarray(cv2.convertScaleAbs(pixels, alpha=random.uniform(0.75, 1.2)), np.uint8)
