"""Reading a photo together with its boxes, upright."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from mote_edge.runtime.data.box_formats.marks import Marks
from mote_edge.runtime.data.boxes import Boxed, areas, inside, sizes
from mote_edge.runtime.data.images import read_image
from mote_edge.runtime.system.errors import UnreadableImageError
from mote_edge.runtime.system.types import Floats, Picture

log = logging.getLogger(__name__)

_SAME_SHAPE = 0.02


class Scene(NamedTuple):
    picture: Picture
    """Its crowds are painted over, so that nothing learns their things as background."""
    boxes: Floats
    names: list[str]
    crowds: Floats = np.zeros((0, 4))
    """Regions whose things have no boxes of their own. What is found there is neither right nor wrong."""

    def teaching(self, name: str) -> Boxed:
        return Boxed(self.picture, self.boxes, np.array([each == name for each in self.names], bool))


class BoxedPhoto(NamedTuple):
    path: Path
    marks: Marks

    def read(self) -> Scene:
        """Give the upright picture, with its boxes cut to it. Boxes that hold none of it are named."""
        picture, names = read_image(self.path), self.marks.names
        height, width = picture.shape[:2]
        given = self._shares(width, height) * ([width, height] * 2)
        given, crowds = given[: len(names)], inside(given[len(names) :], width, height)
        boxes = inside(given, width, height)
        kept = sizes(boxes).min(axis=1) >= 1
        for lost, fault in ((areas(given) < 1, "of no area"), (areas(given) >= 1, "outside the picture")):
            if number := int((lost & ~kept).sum()):
                log.warning(
                    "%s: left out %s %s", self.path, "a box" if number == 1 else f"{number} boxes", fault
                )
        if len(crowds):
            _paint_over(picture, crowds, boxes[kept])
        return Scene(picture, boxes[kept], [names[index] for index in np.flatnonzero(kept)], crowds)

    def _shares(self, width: int, height: int) -> Floats:
        """Give the boxes and then the crowds, in shares of the sides of the upright picture."""
        marks, orientation = self.marks, _orientation(self.path)
        boxes = np.array(marks.boxes + marks.crowds, float).reshape(-1, 4)
        boxes = np.nan_to_num(boxes).clip(-1e9, 1e9) * np.isfinite(boxes).all(axis=1, keepdims=True)
        if not len(boxes):
            return np.zeros((0, 4))
        relative = np.array(marks.relative + [False] * len(marks.crowds))[:, None]
        stated = marks.size or (width, height)
        shares: Floats = np.where(relative, boxes, boxes / (stated * 2))
        if _same_shape(stated, (width, height)):
            told = marks.upright or (orientation > 4 and marks.size and width != height)
            if orientation > 1 and not told:
                log.warning(
                    "%s is turned by EXIF: its boxes are taken as drawn on the upright photo", self.path
                )
            return shares
        if orientation <= 4 or not _same_shape(stated, (height, width)):
            raise UnreadableImageError(
                f"{self.path} is {width} x {height}, "
                f"but its boxes were drawn on {stated[0]:g} x {stated[1]:g}"
            )
        # The file states the size of the pixels as stored. Some tools do so for boxes drawn upright.
        sideways: Floats = np.where(relative, boxes, boxes / (stated[::-1] * 2))
        fits_stored, fits_upright = (each.max() < 1 + _SAME_SHAPE for each in (shares, sideways))
        if marks.upright or (fits_upright and not fits_stored):
            return sideways
        if fits_upright:
            log.warning(
                "%s is turned by EXIF, and its labels state its size before that turn, so its boxes are "
                "turned with it. If they were drawn on the upright photo, export them as YOLO.",
                self.path,
            )
        x0, y0, x1, y1 = shares[:, [1, 0, 3, 2]].T
        x0, x1 = (1 - x1, 1 - x0) if orientation in (6, 7) else (x0, x1)
        y0, y1 = (1 - y1, 1 - y0) if orientation in (7, 8) else (y0, y1)
        return np.stack([x0, y0, x1, y1], axis=1)


def _paint_over(picture: Picture, crowds: Floats, things: Floats) -> None:
    """Fill the crowds with the picture's median colour, except where a thing with a box of its own lies."""
    hidden = np.zeros(picture.shape[:2], bool)
    for boxes, value in ((crowds, True), (things, False)):
        for x0, y0, x1, y1 in np.rint(boxes).astype(int):
            hidden[y0:y1, x0:x1] = value
    picture[hidden] = np.median(picture[::8, ::8], axis=(0, 1))


def _same_shape(first: tuple[float, float], second: tuple[float, float]) -> bool:
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) < _SAME_SHAPE


def _orientation(path: Path) -> int:
    with suppress(Exception), Image.open(path) as image:  # each format fails in its own way
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1
