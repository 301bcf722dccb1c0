"""The passes that finding needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from mote_edge.runtime.data.resizing import Whole, resize_and_crop
from mote_edge.runtime.encoder.colours import ColourBins
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.system.types import Arrays, Floats, Picture, Pixels

DENSE_SIDE = 22
CLOSE_SIDE = 12
"""Both in patches."""
CNN_SIZE = 16 * DENSE_SIDE
"""In pixels. So the CNN's map of stride 16 has the dense pass's grid."""
CNN_MAPS = {"fine": 2, "early": 3, "late": 4, "coarse": 5}
"""The outputs of the CNN's pass, each with the stage that it comes from."""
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
    cnn: Callable[[Pixels], Arrays] | None = None

    def maps(self, picture: Picture) -> list[Floats]:
        """Give the CNN's [places, channels] maps of a whole picture, squashed to a square."""
        assert self.cnn is not None
        while picture.shape[:2] != (
            CNN_SIZE,
            CNN_SIZE,
        ):  # by halves at most, which is quick and hardly aliases
            picture = cv2.resize(picture, [max(CNN_SIZE, side // 2) for side in picture.shape[1::-1]])
        outputs = self.cnn(np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB), np.uint8)[None])
        return [outputs[name][0] for name in CNN_MAPS]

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
