"""From scores to the chance that each class is the right answer.

The constants were fitted on validation photos of two data sets, for 1 to 100 classes of 1 to 50 photos.
All else is derived from the clusters' statistics, so it follows every change of the model.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from mote_edge.runtime.encoder.features import Features, dot, softmax, unit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.system.types import Floats

THRESHOLD = 0.3
"""Below this calibrated confidence, a picture is unknown."""

_SCALE = 34.0
_PHOTOS_POWER = 0.2
_TINY_MODEL = 1.5
_GAP_POWER = 0.8
"""Below 1, since wide leads are wrong more often than a plain softmax has it."""
_SHARPER_WITH_OPEN_SET = 1.4
"""Its odds are low for many a picture that is between two classes, so the shares need doubt less."""
_HALF_FAMILIAR = 0.58
_FAMILIAR_WIDTH = 0.05


class Confidence(Protocol):
    threshold: float
    """The default: below it, a picture is unknown."""

    def shares(self, scores: Floats) -> Floats:
        """Spread a total of one over the classes, as if each picture were sure to show one of them."""

    def familiarity(self, features: Features, taught_odds: Floats | None) -> Floats:
        """[images, classes]: the chance that a picture which the class wins shows anything taught at all."""


class Uncalibrated:
    """The confidence of the papers' rules and users' own, to which nothing is unknown."""

    threshold = 0.0

    def __init__(self, shares: Callable[[Floats], Floats], stats: ClassStatistics) -> None:
        self._shares, self._classes = shares, len(stats.owner)

    def shares(self, scores: Floats) -> Floats:
        return self._shares(scores)

    def familiarity(self, features: Features, taught_odds: Floats | None) -> Floats:
        return np.ones((len(features.experts), self._classes))


class _Shares:
    threshold = THRESHOLD

    def __init__(self, stats: ClassStatistics, total_weight: float) -> None:
        """`total_weight` is the sum of the weights of the cosines that make a score."""
        expected, photos = stats.expected_cosines, stats.photos
        # A lead means more where photos keep close to their prototypes, and where those rest on many.
        support = np.exp(_PHOTOS_POWER * np.log(photos).mean()) * photos.sum() / (photos.sum() + _TINY_MODEL)
        self._scale = float(_SCALE * expected.mean() * support / total_weight)

    def shares(self, scores: Floats) -> Floats:
        gaps = scores.max(axis=-1, keepdims=True) - scores.astype(np.float64)
        return softmax(-((self._scale * gaps) ** _GAP_POWER))


class OfOpenSet(_Shares):
    """For a rule that says itself whether a picture shows something taught."""

    def __init__(self, stats: ClassStatistics) -> None:
        super().__init__(stats, 1 / _SHARPER_WITH_OPEN_SET)
        self._classes = len(stats.owner)

    def familiarity(self, features: Features, taught_odds: Floats | None) -> Floats:
        assert taught_odds is not None
        chances = 0.5 + 0.5 * np.tanh(taught_odds / 2)
        return np.repeat(chances[:, None], self._classes, axis=1)


class Calibrated(_Shares):
    """It judges by the class token alone whether a picture shows something taught."""

    def __init__(self, stats: ClassStatistics, total_weight: float) -> None:
        super().__init__(stats, total_weight)
        self._prototypes = class_token_prototypes(stats)
        self._best_cluster = stats.best_cluster

    def familiarity(self, features: Features, taught_odds: Floats | None) -> Floats:
        # Neither centred nor whitened: unrelated pictures then score near 0, whatever else has been taught.
        nearness = self._best_cluster(dot(unit(features.class_token), self._prototypes)).astype(np.float64)
        chances: Floats = 1 / (1 + np.exp((_HALF_FAMILIAR - nearness) / _FAMILIAR_WIDTH))
        return chances


def class_token_prototypes(stats: ClassStatistics) -> Floats:
    """Give each cluster's, so scaled that its product with a new photo of the cluster is about 1."""
    return (unit(stats.clusters.class_token.means) / stats.expected_cosines[:, None]).astype(np.float32)
