"""How a backbone reads a picture, where that departs from the published network.

Places are on a square grid of patches, row by row.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.preprocessing import Framing
from mote_edge.runtime.encoder.features import softmax
from mote_edge.runtime.system.types import Floats, Integers

_CENTRE_SPREAD = 0.17
"""The standard deviation of the centre means' weights, as a share of the side."""
_CENTRE_DEPTHS = (4, 7, 9, 11)
_DENSE_DEPTHS = (4, 8)
_PART_DEPTHS = (7, 9)
_THINNING_DEPTH = 5
"""These four give blocks in twelfths of the depth, so that they suit any backbone."""
_WHOLE_RADIUS = 0.25
"""No patch this near the centre is thinned out. It is a share of the side."""
LEAST_FINE_SIDE = 16
"""A coarser grid is neither thinned nor halved: a token's neighbours say too little of it."""


@dataclass(frozen=True)
class Reading:
    smooth_positions: bool = True
    """Below the backbone's own size, average its position embedding down from that size's grid.

    Sampling it as `transformers` does meets entries that DINOv2 never trained.
    """
    centre_means: bool = True
    """At four depths, also give a mean of the image tokens that favours the centre."""
    thinning: bool = True
    """In later blocks, keep only a chequerboard of the image tokens away from the centre."""
    framing: Framing = "centre"
    cascade: bool = True
    """Also describe the picture with the small CNN, which answers where it is sure."""
    small_size: int = 160
    """The side of the picture that it sees."""
    colours: bool = True
    """A histogram of the colours takes the place of the first centre mean."""
    corners: bool = True
    """Without them, the backbone reads only the patches in the circle that the picture's sides touch."""


PLAIN = Reading(centre_means=False, thinning=False, cascade=False, colours=False)
"""Every token through every block, and no further output."""


class Thinning(NamedTuple):
    block: int
    """The first that reads the thinned tokens."""
    kept: Integers
    """Their places among all tokens."""
    key_bias: Floats
    """[1, kept]: added to attention's logits, so that the image tokens together draw as much as before."""


def thinning_of(side: int, prefix_tokens: int, blocks: int) -> Thinning | None:
    if side < LEAST_FINE_SIDE or not (block := blocks * _THINNING_DEPTH // 12):
        return None
    places = np.arange(side * side)
    dark = (places // side + places % side) % 2 == 0
    return _keeping(places[dark | (_radii(side) < _WHOLE_RADIUS)], side, prefix_tokens, block)


def without_corners(side: int, prefix_tokens: int) -> Thinning:
    return _keeping(np.flatnonzero(_radii(side) < 0.5), side, prefix_tokens, 0)


def _keeping(patches: Integers, side: int, prefix_tokens: int, block: int) -> Thinning:
    kept = np.concatenate([np.arange(prefix_tokens), prefix_tokens + patches])
    bias = (kept >= prefix_tokens)[None] * math.log(side**2 / len(patches))
    return Thinning(block, kept, bias.astype(np.float32))


def centre_blocks(blocks: int) -> list[int]:
    """List the blocks whose entering tokens give a centre mean."""
    return sorted({blocks * depth // 12 for depth in _CENTRE_DEPTHS})


def dense_blocks(blocks: int) -> list[int]:
    """List the blocks whose entering tokens, summed, show where things are."""
    return sorted({blocks * depth // 12 for depth in _DENSE_DEPTHS})


def part_blocks(blocks: int) -> list[int]:
    """List the blocks whose entering tokens, summed, describe the parts of one thing."""
    return sorted({blocks * depth // 12 for depth in _PART_DEPTHS})


def centre_weights(side: int, spread: float = _CENTRE_SPREAD) -> Floats:
    """Weigh the patches by a Gaussian about the centre."""
    return softmax(-0.5 * (_radii(side) / spread) ** 2).astype(np.float32)


def _radii(side: int) -> Floats:
    offsets = (np.arange(side) + 0.5) / side - 0.5
    return np.asarray(np.hypot(offsets[:, None], offsets).ravel())
