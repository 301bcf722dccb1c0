"""Pictures that an operator has marked as none of the classes. They make their like unknown."""

import numpy as np

from mote_edge.runtime.encoder.features import Features, dot, unit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.heads.label.whitened import balanced_whitening
from mote_edge.runtime.system.types import Floats

MOST_OTHERS = 5000
_WIDTH = 0.04
"""A lead in cosine, over the nearest such picture, that multiplies a class's odds by e."""


class Others:
    """They are too varied for a prototype, so each stands for itself."""

    def __init__(self, stats: ClassStatistics, descriptors: Floats, odds: float = 1) -> None:
        """`odds` are those of being another thing, for a picture that is as near to one as to a class."""
        self._odds = odds
        self._whiten = balanced_whitening(stats.scatter("descriptor", stats.photos), Rule.shrinkage)
        self._prototypes, self._others = (
            unit(self._whiten(each)) for each in (stats.clusters.descriptor.means, descriptors)
        )

    def __call__(self, features: Features) -> Floats:
        """[images, 1]: the chance that each shows a class, and not one of these."""
        seen = unit(self._whiten(features.descriptor))
        own, other = (dot(seen, rows).max(axis=1, keepdims=True) for rows in (self._prototypes, self._others))
        width = _WIDTH * np.clip(2 * (1 - own), 0.1, 1)  # near a prototype, no lead can be large
        chances: Floats = 1 / (1 + self._odds * np.exp((other - own).astype(np.float64) / width))
        return chances
