"""Showing where a part differs from the good ones."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.sheets import RED, draw_box, fitted
from mote_edge.runtime.heads.inspect.inspection import WARM, Inspection
from mote_edge.runtime.system.types import Floats, Picture

_LONGEST_SIDE = 2048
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


class HeatMaps:
    """A folder of photos with their heat maps."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._written = folder, set[str]()

    def write(self, photo: Path, picture: Picture, parts: Iterable[Inspection | None]) -> Path:
        """Give the file: `NAME.heat.jpg`, with a number where photos share a name."""
        names = (photo.stem + f"-{number}" * (number > 1) for number in itertools.count(1))
        self._written.add(name := next(each for each in names if each not in self._written))
        copy, scale = fitted(picture, min(max(picture.shape[:2]), _LONGEST_SIDE))
        for part in parts:
            if part is not None:
                draw_inspection(copy, part, scale)
        (file := self._folder / f"{name}.heat.jpg").write_bytes(as_jpeg(copy, 90))
        return file
