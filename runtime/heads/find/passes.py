"""The two passes of the backbone that finding needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.resizing import Whole, resize_and_crop
from mote_edge.runtime.encoder.colours import ColourBins
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.system.types import Arrays, Floats, Picture, Pixels

DENSE_SIDE = 22
CLOSE_SIDE = 12
"""Both in patches."""
_HISTOGRAM_LENGTH = 0.3
"""Beside a mean token's 1."""


class Described(NamedTuple):
    """One close view of a thing."""

    descriptor: Floats
    """Mean tokens at a few depths, and then the colours: unit vectors, end to end."""
    tokens: Floats


@dataclass(frozen=True)
class Passes:
    dense: Callable[[Pixels], Arrays]
    dense_size: int
    close: Callable[[Pixels], Arrays]
    close_size: int

    def tokens(self, picture: Picture) -> Floats:
        """Give [tokens, width] for a whole picture, squashed to a square."""
        return np.asarray(self.dense(_squashed(picture, self.dense_size))["tokens"][0])

    def describe(self, views: Sequence[Pixels]) -> list[Described]:
        if not views:
            return []
        outputs = self.close(pixels := np.stack(views))
        colours = ColourBins(self.close_size, outputs["summary"].shape[-1], _HISTOGRAM_LENGTH)(pixels)
        descriptors = np.hstack([unit(outputs["summary"]).reshape(len(views), -1), colours])
        return list(map(Described, descriptors, unit(outputs["tokens"])))

    def attention(self, picture: Picture) -> Floats:
        """Give the class token's attention to each patch of a whole picture."""
        return np.asarray(self.close(_squashed(picture, self.close_size))["attention"][0])


def _squashed(picture: Picture, size: int) -> Pixels:
    return resize_and_crop(picture.view(Whole), size, 1)[None]
