"""Moving the sides of a box to where the tokens say that a thing ends.

A token's vote for a whole box leans to the usual size and shape. Whether a side passes through it is a local
matter, which a linear regression tells far better. Boxes are in shares of the picture's sides.
"""

import numpy as np

from mote_edge.runtime.data.boxes import centres, sizes
from mote_edge.runtime.system.types import Floats

SIDE_TARGETS = 8
"""For each of a box's four sides, its nearness to either half of a token."""
_REACH = 0.14
"""The standard deviation of one move, as a share of the box."""
_MOVES = 2
_SMALLEST = 1.5
"""In tokens. A smaller box is left as it is, and one of two tokens more is moved in full."""


def side_targets(boxes: Floats, grid: int) -> Floats:
    """Give [tokens, SIDE_TARGETS] for the true boxes of a picture."""
    maps, extents = [], sizes(boxes)
    for side in range(4):
        axis = side % 2
        across = _bell(2 * grid, boxes[:, side], np.maximum(0.1 * extents[:, axis], 0.45 / grid))
        along = _bell(grid, centres(boxes)[:, 1 - axis], np.maximum(0.35 * extents[:, 1 - axis], 0.5 / grid))
        near = (along[:, :, None] * across[:, None]).max(axis=0, initial=0).reshape(grid, grid, 2)
        maps.append(near.swapaxes(0, axis))
    return np.stack(maps, axis=2).reshape(-1, SIDE_TARGETS)


def fit_sides(boxes: Floats, outputs: Floats, grid: int) -> tuple[Floats, Floats]:
    """Give the moved boxes, and how clear the four sides of each are."""
    maps, places = outputs.reshape(grid, grid, 4, 2), (np.arange(2 * grid) + 0.5) / (2 * grid)
    boxes, clearness = boxes.copy(), np.zeros((4, len(boxes)))
    for _ in range(_MOVES):
        middles, extents = centres(boxes), sizes(boxes)
        for side in range(4):
            axis = side % 2
            along = _bell(grid, middles[:, 1 - axis], np.maximum(0.3 * extents[:, 1 - axis], 0.5 / grid))
            profile = _shares(along) @ maps[:, :, side].swapaxes(0, axis).reshape(grid, -1).clip(0)
            near = _bell(2 * grid, boxes[:, side], np.maximum(_REACH * extents[:, axis], 0.5 / grid))
            weights = _shares(near * (profile + 0.02) ** 3)
            trust = ((extents[:, axis] * grid - _SMALLEST) / 2).clip(0, 1)
            boxes[:, side] += trust * (weights @ places - boxes[:, side])
            clearness[side] = (weights * profile).sum(axis=1)
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + extents / 4)
    return boxes.clip(0, 1), clearness.mean(axis=0)


def _bell(steps: int, middles: Floats, spreads: Floats) -> Floats:
    places = (np.arange(steps) + 0.5) / steps
    return np.asarray(np.exp(-np.square((places - middles[:, None]) / spreads[:, None]) / 2))


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
