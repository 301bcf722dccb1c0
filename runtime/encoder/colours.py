"""A picture's colours, as one more of its centre means. Backbones are trained to ignore colour.

It is the square root of a soft histogram over two opponent colours, which brightness does not change.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mote_edge.runtime.system.types import Floats, Pixels

DARK = 12.0
"""Added to each channel before its log, so that the noise of shadows is grey."""
OPPONENTS = np.array([[1, 0.5], [-1, 0.5], [0, -1]], np.float32) / np.array([0.9, 1.2], np.float32)
"""From the logs of red, green and blue to red against green, and yellow against blue."""
HISTOGRAM_LENGTH = 0.6
"""The histogram's length, where a token's is 1. More gains little, and suffers more from coloured light."""

_MOST_BINS = 19
_SPILL = 1.7
"""A pixel counts toward the bins within so many bins of it."""
_SAMPLES = 42
"""At least this many pixels along each side are counted."""
_SPREAD = 0.25


@dataclass(frozen=True)
class ColourBins:
    """The histogram of pictures of a `size`, in a row of a token's `width`."""

    size: int
    width: int
    length: float = HISTOGRAM_LENGTH

    @property
    def step(self) -> int:
        return max(1, self.size // _SAMPLES)

    @cached_property
    def weights(self) -> Floats:
        """[samples]"""
        samples = math.ceil(self.size / self.step)
        offsets = (np.arange(samples) + 0.5) / samples - 0.5
        weights = np.exp(-0.5 * (np.hypot(offsets[:, None], offsets).ravel() / _SPREAD) ** 2)
        return np.asarray(weights / weights.max(), np.float32)

    @property
    def reach(self) -> float:
        """The outermost bin's place, in units of `_SPILL` bins."""
        return (self._bins - 1) / 2 / _SPILL

    @property
    def centres(self) -> Floats:
        return np.linspace(-self.reach, self.reach, self._bins, dtype=np.float32)

    @property
    def rest(self) -> Floats:
        """[width]: a constant, with which a row has unit length, like the descriptor's other parts."""
        rest = np.zeros(self.width, np.float32)
        rest[-1] = math.sqrt(1 - self.length**2)
        return rest

    @property
    def _bins(self) -> int:
        return min(_MOST_BINS, math.isqrt(self.width - 1))

    def __call__(self, pixels: Pixels) -> Floats:
        """Give [images, width]."""
        taken = pixels[:, :: self.step, :: self.step].reshape(len(pixels), -1, 3).astype(np.float32)
        return self.rows(self.counts(taken, self.weights))

    def counts(self, colours: Floats, weights: Floats) -> Floats:
        """Count [images, samples, 3] colours, each by its weight, into [images, bins]."""
        places = np.tanh(np.log(colours + DARK) @ OPPONENTS) * self.reach
        first, second = np.maximum(0, 1 - np.abs(np.moveaxis(places, 2, 0)[..., None] - self.centres))
        return np.asarray((first * weights[:, None]).transpose(0, 2, 1) @ second).reshape(len(colours), -1)

    def rows(self, counts: Floats) -> Floats:
        """Turn [images, bins] counts into [images, width]."""
        roots = self.length * np.sqrt(counts / counts.sum(axis=1, keepdims=True))
        return np.asarray(np.pad(roots, [(0, 0), (0, self.width - roots.shape[1])]) + self.rest, np.float32)
