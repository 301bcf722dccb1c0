"""Naming a thing from close views: by its whole, and by small marks where classes are alike."""

import math
from collections.abc import Sequence

import numpy as np

from mote_edge.runtime.classes.statistics import Moments
from mote_edge.runtime.encoder.features import softmax, unit
from mote_edge.runtime.heads.find.marks import Marks
from mote_edge.runtime.heads.find.passes import Described
from mote_edge.runtime.heads.label.whitening import Scatter, Whitening
from mote_edge.runtime.system.types import Arrays

_SHRINKAGE = 0.3
_SHORTLIST = 3
_CLEAR_LEAD = 0.3
"""The marks choose among the best classes, of those whose cosine is within this of the highest."""
_MARKS_WEIGHT = 0.4
_SCALE = 12
_HALF_FAMILIAR = 0.55
"""How far a thing is along the way from the centre of all classes to its best class."""
_FEW_CLASSES = 0.2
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
        self._marks = Marks(classes)

    def __call__(self, views: Sequence[Described]) -> tuple[int, float, float]:
        """Give the best class, its share among the classes, and the chance that the thing is any of them."""
        descriptors, tokens = map(np.stack, zip(*views, strict=True))
        descriptors = self._whiten(descriptors)
        whole = (unit(descriptors) @ self._prototypes.T).mean(axis=0)
        shortlist = np.argsort(-whole)[:_SHORTLIST]
        shortlist = shortlist[whole[shortlist] >= whole.max() - _CLEAR_LEAD]
        scores = whole[shortlist]
        if len(shortlist) > 1:
            scores = scores + _MARKS_WEIGHT * self._marks(tokens, shortlist.tolist())
        best = int(shortlist[scores.argmax()])
        along = descriptors.mean(axis=0) @ self._prototypes[best] / self._lengths[best]
        short = _HALF_FAMILIAR + _FEW_CLASSES / len(whole) - along
        familiar = (1 - math.tanh(short / _FAMILIAR_WIDTH / 2)) / 2
        return best, float(softmax(_SCALE * scores).max()), familiar
