"""Finding and naming things, from any set of classes' statistics."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.boxes import inside
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.find.box_regression import Heads, Sums, suppress
from mote_edge.runtime.heads.find.found import Found, Objects
from mote_edge.runtime.heads.find.naming import Feedback, Namer, ObjectClass
from mote_edge.runtime.heads.find.passes import Described, Passes
from mote_edge.runtime.heads.find.statistics import sums_of
from mote_edge.runtime.heads.find.tiles import tile_boxes
from mote_edge.runtime.heads.find.views import Thing, view
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats, Picture

__all__ = ["WEAKEST", "Finder", "Located", "ObjectClass"]

WEAKEST = 0.25
"""The strength of a box that may carry a track on."""
_LIKELY = 0.34
"""The strength of a box that is a thing as often as not."""
_STRENGTH_WIDTH = 0.08


class Located(NamedTuple):
    boxes: Floats
    strengths: Floats
    appearances: Floats
    """[boxes, width]: unit vectors, by which a tracker tells things apart."""


class Finder:
    """A thing of a background class has the state "empty"."""

    def __init__(
        self,
        classes: Sequence[ObjectClass],
        passes: Passes,
        tiles: int = 1,
        choices: Choices | None = None,
        feedback: Feedback | None = None,
    ) -> None:
        self.classes = [each for each in classes if "views" in each.arrays]
        """All but those that were taught from pictures with no thing in them."""
        if not self.classes:
            raise MoteError("no class has been taught with boxes, so nothing can be found. Teach one first.")
        tile_boxes(1, 1, tiles)  # refuses a bad number now
        self._passes, self._tiles = passes, tiles
        feedback = feedback or Feedback()
        located = (*(each.arrays for each in classes), *feedback.boxes)
        self._heads = Heads(Sums.total(sums_of(each) for each in located if "centre" in each))
        self._namer = Namer(self.classes, choices or Choices(), feedback)

    def find(self, picture: Picture) -> Objects:
        boxes, strengths, _ = self.locate(picture, _LIKELY)
        rows = zip(boxes, strengths.tolist(), self.describe(picture, boxes), strict=True)
        return Objects(self.name(box, strength, [described]) for box, strength, described in rows)

    def locate(self, picture: Picture, least: float) -> Located:
        """Give the boxes of at least a strength. With tiles, the whole picture is searched too."""
        height, width = picture.shape[:2]
        whole = self._locate(picture, least)
        if self._tiles == 1:
            return whole
        parts, scores = [whole], [whole.strengths]
        for tile in tile_boxes(width, height, self._tiles).astype(int):
            part = self._locate(picture[tile[1] : tile[3], tile[0] : tile[2]], least)
            boxes = part.boxes + np.tile(tile[:2], 2)
            cut = (np.abs(boxes - tile) < 0.02 * np.tile(tile[2:] - tile[:2], 2)) & (
                tile != (0, 0, width, height)
            )
            parts.append(part._replace(boxes=boxes))
            scores.append(part.strengths - cut.any(axis=1))  # another tile may hold all of it
        every = Located(*map(np.concatenate, zip(*parts, strict=True)))
        kept = suppress(every.boxes, np.concatenate(scores))
        return Located(*(each[kept] for each in every))

    def describe(self, picture: Picture, boxes: Floats) -> list[Described]:
        """Run the close pass on each box."""
        return self._passes.describe([view(Thing(picture, box), self._passes.close_size) for box in boxes])

    def name(self, box: Floats, strength: float, views: Sequence[Described]) -> Found:
        """Answer for one thing, from any number of close views of it."""
        presence = 1 / (1 + math.exp((_LIKELY - _STRENGTH_WIDTH - strength) / _STRENGTH_WIDTH))
        answer, (x0, y0, x1, y1) = self._namer(views, presence), box.tolist()
        name = answer.label, answer.state, answer.class_id
        return Found((x0, y0, x1, y1), *name, answer.confidence, answer.task or None, top=answer.top)

    def _locate(self, picture: Picture, least: float) -> Located:
        tokens, (height, width) = self._passes.tokens(picture), picture.shape[:2]
        boxes, strengths = self._heads(tokens, least)
        side = math.isqrt(len(tokens))
        grid = (tokens - tokens.mean(axis=0)).reshape(side, side, -1)
        cells = inside(boxes * side, side - 1, side - 1).astype(int)
        appearances = [grid[y0 : y1 + 1, x0 : x1 + 1].mean(axis=(0, 1)) for x0, y0, x1, y1 in cells]
        return Located(
            boxes * ((width, height) * 2), strengths, unit(np.reshape(appearances, (-1, grid.shape[-1])))
        )
