"""Where the things in a picture are. The CNN looks first, and the ViT's dense pass in doubt."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.boxes import inside
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.find.box_regression import CNN, DENSE, Regressions, boxes_in, suppress
from mote_edge.runtime.heads.find.inputs import cnn_inputs, dense_inputs
from mote_edge.runtime.heads.find.passes import Passes
from mote_edge.runtime.heads.find.tiles import tile_boxes
from mote_edge.runtime.system.types import Arrays, Floats, Mask, Picture

log = logging.getLogger(__name__)

WEAKEST = 0.25
"""The strength of a box that may carry a track on."""
LIKELY = 0.34
"""The strength of a box that is a thing as often as not."""
_CLEAR = 0.45
"""A weaker box of the CNN's is in doubt."""
_LEAST_FIT = 0.7
"""The CNN must explain this share of what the dense pass does, of where each class's things were."""
_CNN_SHARE = 0.4
"""Its part in the outputs, where both have looked."""


class Located(NamedTuple):
    boxes: Floats
    strengths: Floats
    appearances: Floats
    """[boxes, width]: unit vectors, by which a tracker tells things apart."""

    @property
    def doubtful(self) -> Mask:
        return self.strengths < _CLEAR


Doubt = Callable[[Located], bool]
"""Says whether the CNN's boxes call for the dense pass."""


def any_doubtful(located: Located) -> bool:
    return bool(located.doubtful.any())


class _Searched(NamedTuple):
    """One tile."""

    features: Floats
    outputs: Floats
    """Of the regressions. Both have a row for each token."""


class Locator:
    def __init__(self, classes: Sequence[Arrays], passes: Passes, tiles: int) -> None:
        """`classes` are statistics that have the dense pass's sums."""
        tile_boxes(1, 1, tiles)  # refuses a bad number now
        self._passes, self._tiles = passes, tiles
        self._dense, self._cnn = Regressions(classes, DENSE), None
        if not passes.cnn:
            reason = "this bundle has no CNN"
        elif not all(CNN[0] in each for each in classes):
            reason = "some classes were taught without the CNN"
        else:
            cnn, reason = Regressions(classes, CNN), "the CNN is poor at some of these things"
            if all(cnn.fit(each) >= _LEAST_FIT * self._dense.fit(each) for each in classes):
                self._cnn = cnn
        log.info(
            "boxes come from %s", "the CNN first" if self._cnn else f"the slower dense pass, as {reason}"
        )

    def __call__(self, picture: Picture, doubt: Doubt = any_doubtful) -> Located:
        """Give the boxes down to the `WEAKEST`. With tiles, the whole picture is searched too."""
        height, width = picture.shape[:2]
        tiles = np.array([[0, 0, width, height]])
        if self._tiles > 1:
            tiles = np.vstack([tiles, tile_boxes(width, height, self._tiles).astype(int)])
        parts = [picture[y0:y1, x0:x1] for x0, y0, x1, y1 in tiles]
        if not self._cnn:
            return _located(list(map(self._by_dense, parts)), tiles)
        inputs = (cnn_inputs(self._passes.maps(each)) for each in parts)
        first = [_Searched(each[:, :-1], self._cnn(each)) for each in inputs]
        if not doubt(located := _located(first, tiles)):
            return located
        both = [
            _Searched(features, _CNN_SHARE * outputs + (1 - _CNN_SHARE) * self._by_dense(part).outputs)
            for (features, outputs), part in zip(first, parts, strict=True)
        ]
        return _located(both, tiles)

    def _by_dense(self, picture: Picture) -> _Searched:
        tokens = self._passes.tokens(picture)
        return _Searched(tokens, self._dense(dense_inputs(tokens)))


def _located(searched: Sequence[_Searched], tiles: Floats) -> Located:
    """The first tile is the whole picture."""
    parts = list(map(_in_tile, searched, tiles))
    if len(parts) == 1:
        return parts[0]
    scores = []
    for part, tile in zip(parts, tiles, strict=True):
        cut = (np.abs(part.boxes - tile) < 0.02 * np.tile(tile[2:] - tile[:2], 2)) & (tile != tiles[0])
        scores.append(part.strengths - cut.any(axis=1))  # another tile may hold all of it
    every = Located(*map(np.concatenate, zip(*parts, strict=True)))
    kept = suppress(every.boxes, np.concatenate(scores))
    return Located(*(each[kept] for each in every))


def _in_tile(searched: _Searched, tile: Floats) -> Located:
    features, outputs = searched
    (boxes, strengths), side = boxes_in(outputs, WEAKEST), math.isqrt(len(outputs))
    cells = inside(boxes * side, side - 1, side - 1).astype(int)
    within = np.zeros((len(boxes), side, side), np.float32)
    for weights, (x0, y0, x1, y1) in zip(within, cells.tolist(), strict=True):
        weights[y0 : y1 + 1, x0 : x1 + 1] = 1 / ((y1 + 1 - y0) * (x1 + 1 - x0))
    appearances = unit((within.reshape(-1, side**2) - np.float32(1 / side**2)) @ features)
    return Located(boxes * np.tile(tile[2:] - tile[:2], 2) + np.tile(tile[:2], 2), strengths, appearances)
