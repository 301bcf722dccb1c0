"""Showing where a part differs from the good ones."""

import cv2
import numpy as np

from mote_edge.runtime.data.sheets import RED, draw_box
from mote_edge.runtime.heads.inspect.inspection import WARM, Inspection
from mote_edge.runtime.system.types import Floats, Picture

_LEVELS = (WARM, 1, 1.4)
_COLOURS = ((0, 230, 255, 0), (0, 150, 255, 110), (30, 30, 255, 170))
"""Blue, green, red and opacity at those shares of the threshold: from clear yellow to red."""


def heat_colours(heat: Floats) -> Picture:
    return np.dstack([np.interp(heat, _LEVELS, each) for each in np.transpose(_COLOURS)]).astype(np.uint8)


def draw_inspection(picture: Picture, inspection: Inspection, scale: float = 1) -> None:
    """Lay the heat map and the defects' boxes over a frame, or over a copy of it at some `scale`."""
    x0, y0, x1, y1 = np.rint(np.multiply(inspection.box, scale)).astype(int).clip(0)
    if inspection.heat is not None and (part := picture[y0:y1, x0:x1]).size:
        layer = cv2.resize(heat_colours(inspection.heat), part.shape[1::-1], interpolation=cv2.INTER_LINEAR)
        opacity = layer[..., 3].astype(np.float32) / 255
        part[:] = cv2.blendLinear(layer[..., :3], part, opacity, 1 - opacity)
    for each in inspection.defects:
        draw_box(picture, np.multiply(each.box, scale), f"{each.score:.2f}", RED)
