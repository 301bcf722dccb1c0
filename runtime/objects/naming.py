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
_PART_SHRINKAGE = 2.0
_SHORTLIST = 6
"""The parts choose among this many classes."""
_PART_SHARPNESS = 20
_PART_WEIGHT = 1.5
_PART_SPREAD = 0.25
_SCALE = 12
_HALF_FAMILIAR = -0.1
_FAMILIAR_WIDTH = 0.05


class Namer:
    def __init__(self, classes: Sequence[Arrays]) -> None:
        moments = Moments(*(np.concatenate([each[name] for each in classes]) for name in Moments._fields))
        self._means = moments.means
        # The centre is drawn toward zero, as it would lie on a lone class.
        centre = moments.means.sum(axis=0) / (len(classes) + 1)
        self._whiten = Whitening(Scatter(moments, np.ones(len(classes))), _SHRINKAGE, centre)
        self._prototypes = unit(self._whiten(moments.means))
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
        whole = (unit(self._whiten(descriptors)) @ self._prototypes.T).mean(axis=0)
        shortlist = np.argsort(-whole)[:_SHORTLIST]
        weights = softmax(-0.5 * (token_radii(tokens.shape[1]) / _PART_SPREAD) ** 2)
        tokens = self._whiten_parts(tokens)
        nearest = np.stack([(tokens @ self._parts[each].T).max(axis=-1) for each in shortlist], axis=-1)
        scores = whole[shortlist] + _PART_WEIGHT * (weights @ softmax(_PART_SHARPNESS * nearest)).mean(axis=0)
        best = int(shortlist[scores.argmax()])
        along = descriptors.mean(axis=0) @ self._means[best] / (self._means[best] @ self._means[best])
        nearness = whole[best] + 2 * (along - 1)
        familiar = 1 / (1 + math.exp((_HALF_FAMILIAR - nearness) / _FAMILIAR_WIDTH))
        return best, float(softmax(_SCALE * scores).max()), familiar

    def _whiten_parts(self, tokens: Floats) -> Floats:
        return unit((tokens - self._part_centre) @ self._part_axes)


def token_radii(tokens: int) -> Floats:
    """Give each token's distance from the centre of its view, as a share of the side."""
    offsets = (np.arange(math.isqrt(tokens)) + 0.5) / math.isqrt(tokens) - 0.5
    return np.asarray(np.hypot(offsets[:, None], offsets).ravel())
