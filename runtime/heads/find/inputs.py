"""What the box regressions read of each token of a frame, from the CNN or from the ViT's dense pass.

Both give a row for each place of the same grid, and its last number is a one.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.system.types import Floats

_NEIGHBOURS = [(y * far, x * far) for far in (1, 2, 3) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]
_SIMILARITY_WEIGHT = 0.3
_SUMMED_WIDTH = 32
"""The coarse map's channels, and the neighbours', are added up into so many. More fit worse."""


def dense_inputs(tokens: Floats) -> Floats:
    """Give each token, and its similarity to those around it, which shows where a thing ends."""
    side, tokens = math.isqrt(len(tokens)), unit(tokens)
    grid = tokens.reshape(side, side, -1)
    padded = np.pad(grid, ((3, 3), (3, 3), (0, 0)))
    similarity = [
        np.einsum("yxw,yxw->yx", grid, padded[3 + y :, 3 + x :][:side, :side]) for y, x in _NEIGHBOURS
    ]
    return np.hstack(
        [tokens, _SIMILARITY_WEIGHT * np.reshape(similarity, (-1, side**2)).T, np.ones_like(tokens[:, :1])]
    )


def cnn_inputs(maps: Sequence[Floats]) -> Floats:
    """Lay [places, channels] maps of strides 8, 16, 16 and 32 on the grid of stride 16.

    Each token also gets the sums of its three neighbours on each side.
    """
    fine, early, late, coarse = (each.reshape(*[math.isqrt(len(each))] * 2, -1) for each in maps)
    side = len(early)
    quarters = fine.reshape(side, 2, side, -1).swapaxes(1, 2).reshape(side, side, -1)
    stretch = _doubling(len(coarse))
    coarse = stretch @ (stretch @ _narrowed(coarse).reshape(len(coarse), -1)).reshape(side, len(coarse), -1)
    middle = np.concatenate([early, late], axis=-1)
    near = np.zeros((side + 2, side + 2, _SUMMED_WIDTH), np.float32)
    near[1:-1, 1:-1] = 0.4 * _narrowed(middle)
    rows, columns = near[:, :-2] + near[:, 1:-1] + near[:, 2:], near[:-2] + near[1:-1] + near[2:]
    sides = rows[:-2], rows[2:], columns[:, :-2], columns[:, 2:]
    inputs = np.concatenate([quarters / 2, middle, coarse, *sides, np.full_like(early[..., :1], 2)], axis=-1)
    inputs /= 2
    return np.asarray(inputs.reshape(side**2, -1))


def _narrowed(grid: Floats) -> Floats:
    return np.asarray(grid.reshape(-1, grid.shape[-1]) @ _summing(grid.shape[-1])).reshape(
        *grid.shape[:2], -1
    )


@lru_cache
def _summing(channels: int) -> Floats:
    return np.asarray(np.eye(_SUMMED_WIDTH, dtype=np.float32)[np.arange(channels) % _SUMMED_WIDTH])


@lru_cache
def _doubling(side: int) -> Floats:
    """Give the [2 * side, side] matrix of linear interpolation."""
    places = ((np.arange(2 * side) - 0.5) / 2).clip(0, side - 1)
    return np.asarray(np.maximum(0, 1 - np.abs(places[:, None] - np.arange(side))), np.float32)
