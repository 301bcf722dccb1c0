"""Reading a part whole and in its own shape, as a grid of tokens."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from mote_edge.runtime.system.types import Arrays, Floats, Picture, Pixels

PASS = "surface"
SIDE, STRIDE = 448, 16
"""In pixels: of the pass's square, and of a token."""
MOST_TILES = 4
_MARGIN = 2
"""Tokens at a tile's inner edge, which see too little and are taken from its neighbour."""
_STEP = SIDE - 2 * _MARGIN * STRIDE
_MOST_LENGTHS = 4
_GREY = (124, 116, 104)
"""The CNN's mean colour, which it reads as it does the space beyond a picture's edge."""


def fitted(picture: Picture, tiles: int) -> Picture:
    """Scale a picture so that its long side fills some tiles. A long, thin one gets more of them."""
    short, long = sorted(picture.shape[:2])
    lengths = min(max(1, round(long / short / 2)), _MOST_LENGTHS)
    scale = (SIDE + _STEP * (tiles * lengths - 1)) / long
    while scale <= 0.25 and min(picture.shape[:2]) > 1:  # OpenCV averages 2 x 2 pixels far faster
        height, width = (side // 2 for side in picture.shape[:2])
        picture = cv2.resize(
            picture[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
        )
        scale *= long / max(height, width)
        long = max(height, width)
    size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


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
        """Give [rows, columns, width] for a `fitted` picture."""
        shape, side = picture.shape[:2], SIDE // STRIDE
        rows, columns = (max(1, math.ceil((each - SIDE) / _STEP) + 1) for each in shape)
        below, beside = (
            SIDE + _STEP * (n - 1) - each for n, each in zip((rows, columns), shape, strict=True)
        )
        canvas = cv2.copyMakeBorder(
            cv2.cvtColor(picture, cv2.COLOR_BGR2RGB), 0, below, 0, beside, cv2.BORDER_CONSTANT, value=_GREY
        )
        corners = list(itertools.product(range(0, rows * _STEP, _STEP), range(0, columns * _STEP, _STEP)))
        tiles = self.run(np.stack([canvas[y : y + SIDE, x : x + SIDE] for y, x in corners]))["tokens"]
        grid = np.empty((len(canvas) // STRIDE, canvas.shape[1] // STRIDE, tiles.shape[-1]), np.float32)
        for (y, x), tile in zip(corners, tiles.reshape(len(corners), side, side, -1), strict=True):
            top, left = _MARGIN * bool(y), _MARGIN * bool(x)
            grid[y // STRIDE :, x // STRIDE :][top:side, left:side] = tile[top:, left:]
        return grid[: max(1, round(shape[0] / STRIDE)), : max(1, round(shape[1] / STRIDE))]
