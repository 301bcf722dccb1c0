"""Reading a part whole and in its own shape, as a grid of tokens."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mote_edge.runtime.system.types import Arrays, Floats, Integers, Picture, Pixels

PASS = "surface"
SIDE, STRIDE = 320, 16
"""In pixels: of the pass's square, which is one tile, and of a token."""
MOST_TILES, _MOST_ALONG = 4, 8
"""Across a picture's short side, and along its long one."""
_STEP = SIDE - 4 * STRIDE
"""Tiles overlap, as the tokens at an edge see too little."""
_GRID = 2 * STRIDE
"""The CNN's largest stride, on which tiles start."""
_AT_THE_EDGE = 0.8
"""The outermost tokens are shortened to this, and so are their distances. Good parts differ most there."""
_MARGIN = 0.08
"""Around a thing's box, as a share of its side. A box that is found may cut the thing's outline."""


def _span(tiles: int) -> int:
    return SIDE + _STEP * (tiles - 1)


def with_margin(box: Sequence[float], picture: Picture) -> tuple[float, float, float, float]:
    """Give the part of a picture that is read for a thing."""
    corners = np.reshape(box, (2, 2))
    corners = corners + np.outer((-_MARGIN, _MARGIN), corners[1] - corners[0])
    return tuple(corners.clip(0, picture.shape[1::-1]).ravel().tolist())


def fitted(picture: Picture, tiles: int) -> Picture:
    """Scale a picture so that its short side fills some tiles."""
    short, long = _span(tiles), _span(_MOST_ALONG)
    while min(picture.shape[:2]) >= 4 * short:  # OpenCV averages 2 x 2 pixels far faster than other areas
        height, width = (side // 2 for side in picture.shape[:2])
        picture = cv2.resize(
            picture[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
        )
    scale = short / min(picture.shape[:2])
    return _resized(picture, *(min(round(side * scale), long) for side in picture.shape[:2]))


def _resized(picture: Picture, height: int, width: int) -> Picture:
    """Linear interpolation is several times as fast, and hardly aliases up to a half."""
    far = picture.shape[0] > 2 * height or picture.shape[1] > 2 * width
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if far else cv2.INTER_LINEAR)


def turned(picture: Picture, degrees: float) -> Picture:
    height, width = picture.shape[:2]
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    return cv2.warpAffine(
        picture, turn, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )


@dataclass(frozen=True)
class Surface:
    run: Callable[[Pixels], Arrays]
    """The bundle's pass."""

    def tokens(self, picture: Picture) -> Floats:
        """Give [rows, columns, width] for a `fitted` picture.

        No tile is padded, as the CNN takes a margin for a part of the picture. Where one more tile would be
        mostly spare, the long side is squeezed a little.
        """
        height, width = (
            min(round(side / _GRID) * _GRID, _span(1 + round((side - SIDE) / _STEP + 0.1)))
            for side in picture.shape[:2]
        )
        pixels = cv2.cvtColor(_resized(picture, height, width), cv2.COLOR_BGR2RGB)
        rows, columns = _starts(height), _starts(width)
        tiles: Pixels = np.stack([pixels[y : y + SIDE, x : x + SIDE] for y in rows for x in columns])
        grid = self.run(tiles)["tokens"].reshape(len(rows), len(columns), SIDE // STRIDE, SIDE // STRIDE, -1)
        (row, y), (column, x) = _nearest_tile(rows), _nearest_tile(columns)
        tokens: Floats = grid[row[:, None], column, y[:, None], x]
        tokens[[0, -1]] *= _AT_THE_EDGE
        tokens[1:-1, [0, -1]] *= _AT_THE_EDGE
        return tokens


def _starts(length: int) -> Integers:
    tiles = math.ceil((length - SIDE) / _STEP) + 1
    return np.asarray(np.rint(np.linspace(0, length - SIDE, tiles) / _GRID).astype(int) * _GRID)


def _nearest_tile(starts: Integers) -> tuple[Integers, Integers]:
    """Give, for each token along a side, the tile whose middle is nearest, and its place in that."""
    places = np.arange((starts[-1] + SIDE) // STRIDE)[:, None] - starts // STRIDE
    tiles = np.abs(places + 0.5 - SIDE / STRIDE / 2).argmin(axis=1)
    return tiles, places[np.arange(len(places)), tiles]
