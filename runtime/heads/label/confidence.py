"""From scores to the chance that each class is the right answer.

The constants were fitted on validation photos of two data sets, for 1 to 100 classes of 1 to 50 photos.
All else is derived from the clusters' statistics, so it follows every change of the model.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from mote_edge.runtime.encoder.features import Features, dot, softmax, unit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.evidence import distinct_photos
from mote_edge.runtime.system.types import Floats, Integers

THRESHOLD = 0.3
"""Below this calibrated confidence, a picture is unknown."""

_SCALE = 34.0
_PHOTOS_POWER = 0.2
_TINY_MODEL = 1.5
_GAP_POWER = 0.8
"""Below 1, since wide leads are wrong more often than a plain softmax has it."""
_SHARPER_WITH_ODDS = 1.4
"""The odds already fall for a picture between two classes, so its shares need not fall as far."""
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


class Calibrated:
    """Confidence that is close to the chance of being right."""

    threshold = THRESHOLD

    def __init__(self, stats: ClassStatistics, total_weight: float, *, with_odds: bool) -> None:
        """`total_weight` is the sum of the weights of the cosines that make a score.

        `with_odds`, the rule says whether a picture shows anything taught. Otherwise its class token does.
        """
        self._stats, expected, photos = stats, stats.expected_cosines, stats.photos
        self._class_tokens = None if with_odds else class_token_prototypes(stats)
        # A lead means more where photos keep close to their prototypes, and where those rest on many.
        support = np.exp(_PHOTOS_POWER * np.log(photos).mean()) * photos.sum() / (photos.sum() + _TINY_MODEL)
        sharpness = _SHARPER_WITH_ODDS if with_odds else 1
        self._scale = float(_SCALE * sharpness * expected.mean() * support / total_weight)

    def shares(self, scores: Floats) -> Floats:
        gaps = scores.max(axis=-1, keepdims=True) - scores.astype(np.float64)
        return softmax(-((self._scale * gaps) ** _GAP_POWER))

    def familiarity(self, features: Features, taught_odds: Floats | None) -> Floats:
        if self._class_tokens is None:
            odds = np.asarray(taught_odds)[:, None].repeat(len(self._stats.owner), axis=1)
        else:
            # Neither centred nor whitened, so unrelated pictures score near 0, whatever else was taught.
            nearness = self._stats.best_cluster(dot(unit(features.class_token), self._class_tokens))
            odds = (nearness.astype(np.float64) - _HALF_FAMILIAR) / _FAMILIAR_WIDTH
        return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))


class Ceilings:
    """Keeps the confidence in a class of n distinct photos below (n + 1/2) / (n + 1).

    That is Jeffreys' estimate of a chance after n successes and no failure.
    """

    def __init__(self, stats: ClassStatistics) -> None:
        # Frames of one still scene add little variety, but many of them do show more than one does.
        distinct = np.maximum(distinct_photos(stats.clusters), np.sqrt(stats.clusters.counts))
        self._powers = 2 * np.bincount(stats.class_of_cluster, distinct) + 2

    def __call__(self, chances: Floats | float, columns: Integers | int) -> Floats:
        """Lower some classes' chances. Only the highest change much, and a class's keep their order."""
        powers = self._powers[columns]
        return np.asarray(chances - chances**powers / powers)


def class_token_prototypes(stats: ClassStatistics) -> Floats:
    """Give each cluster's mean class token, scaled so that a new photo's product with it is about 1."""
    return (unit(stats.clusters.class_token.means) / stats.expected_cosines[:, None]).astype(np.float32)
