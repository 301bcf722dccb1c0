"""Overlapping tiles of a picture, in which small things are larger."""

import numpy as np

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats

MOST_TILES = 8
_OVERLAP = 0.25


def tile_boxes(width: int, height: int, tiles: int) -> Floats:
    """Lay `tiles` along the long side, and as many along the other as keeps them about square."""
    if not 1 <= tiles <= MOST_TILES:
        raise MoteError(f"{tiles} tiles along a side is outside 1 to {MOST_TILES}. Try 2.")
    spans = []
    for side in (width, height):
        number = max(1, round(tiles * side / max(width, height)))
        length = int(np.ceil(side / (number - (number - 1) * _OVERLAP)))
        spans.append([(start, start + length) for start in np.linspace(0, side - length, number).round()])
    return np.array([(x0, y0, x1, y1) for y0, y1 in spans[1] for x0, x1 in spans[0]])
