"""Naming a thing from close views: by its whole, and by its parts where classes differ in a small mark."""

import math
from collections.abc import Sequence

import numpy as np

from mote_edge.runtime.classes.features import softmax, unit
from mote_edge.runtime.classes.statistics import Moments
from mote_edge.runtime.decisions.whitening import Scatter, Whitening
from mote_edge.runtime.objects.passes import Described
from mote_edge.runtime.system.types import Arrays, Floats

_SHRINKAGE = 1.0
_PART_SHRINKAGE = 0.3
_SHORTLIST = 6
"""The parts choose among this many classes."""
_PART_SHARPNESS = 10
_PART_WEIGHT = 1.0
_PART_SPREAD = 0.35
_SCALE = 16
_HALF_FAMILIAR = 0.55
"""How far a thing is along the way from the centre of all classes to its best class."""
_FEW_CLASSES = 0.12
"""Added to that, divided by the number of classes: what all things share is then less discounted."""
_FAMILIAR_WIDTH = 0.04


class Namer:
    def __init__(self, classes: Sequence[Arrays]) -> None:
        moments = Moments(*(np.concatenate([each[name] for each in classes]) for name in Moments._fields))
        # The centre is drawn toward zero, as it would lie on a lone class.
        centre = moments.means.sum(axis=0) / (len(classes) + 1)
        self._whiten = Whitening(Scatter(moments, np.ones(len(classes))), _SHRINKAGE, centre)
        means = self._whiten(moments.means)
        self._prototypes, self._lengths = unit(means), np.linalg.norm(means, axis=1)
        parts = np.concatenate([each["parts"] for each in classes]).astype(np.float32)
        self._part_centre = parts.mean(axis=0)
        spreads, axes = np.linalg.eigh(np.cov(parts.T))
        self._part_axes = (axes / np.sqrt(spreads + _PART_SHRINKAGE * spreads.mean() + 1e-9)).astype(
            np.float32
        )
        self._parts = [self._whiten_parts(each["parts"]) for each in classes]

    def __call__(self, views: Sequence[Described]) -> tuple[int, float, float]:
        """Give the best class, its share among the classes, and the chance that the thing is any of them."""
        descriptors, tokens = map(np.stack, zip(*views, strict=True))
        descriptors = self._whiten(descriptors)
        whole = (unit(descriptors) @ self._prototypes.T).mean(axis=0)
        shortlist = np.argsort(-whole)[:_SHORTLIST]
        weights = softmax(-0.5 * (_token_radii(tokens.shape[1]) / _PART_SPREAD) ** 2)
        tokens = self._whiten_parts(tokens)
        nearest = np.stack([(tokens @ self._parts[each].T).max(axis=-1) for each in shortlist], axis=-1)
        scores = whole[shortlist] + _PART_WEIGHT * (weights @ softmax(_PART_SHARPNESS * nearest)).mean(axis=0)
        best = int(shortlist[scores.argmax()])
        along = descriptors.mean(axis=0) @ self._prototypes[best] / self._lengths[best]
        short = _HALF_FAMILIAR + _FEW_CLASSES / len(whole) - along
        familiar = (1 - math.tanh(short / _FAMILIAR_WIDTH / 2)) / 2
        return best, float(softmax(_SCALE * scores).max()), familiar

    def _whiten_parts(self, tokens: Floats) -> Floats:
        return unit((tokens - self._part_centre) @ self._part_axes)


def _token_radii(tokens: int) -> Floats:
    """Give each token's distance from the centre of its view, as a share of the side."""
    offsets = (np.arange(math.isqrt(tokens)) + 0.5) / math.isqrt(tokens) - 0.5
    return np.asarray(np.hypot(offsets[:, None], offsets).ravel())
