"""Telling two classes apart that are each other's mirror image, such as a left and a right glove."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.clusters import cluster_gaps
from mote_edge.runtime.classes.statistics import Moments, Statistics
from mote_edge.runtime.system.types import Floats, Integers

_CANDIDATES = 3
_FEWEST_PHOTOS = 5
"""Of each twin. Fewer often point opposite ways by chance."""
_SHRINKAGE = 1.0
_LEAST_EVIDENCE = 25
_EVIDENCE_A_GAP = 350
"""Classes that the descriptor tells apart need more, as light from one side gives photos a handedness too."""
_HALF_TRUSTED = 16
"""With so many photos of each twin, the discriminant overstates its odds twofold."""
_SCORE_A_LOG_ODDS = 0.02


class Twin(NamedTuple):
    """A class's mirror image, and the linear discriminant between their handedness."""

    column: int
    middle: Floats
    direction: Floats
    """Its product with a handedness, less `middle`, is the log odds of the class against its twin."""


class MirrorTwins:
    """A class's twin is looked for when the class first wins, so a large catalogue starts no slower."""

    def __init__(self, classes: Statistics) -> None:
        """`classes` has one row for each class."""
        self._classes = classes
        self._found: dict[int, Twin | None] = {}

    def __call__(self, scores: Floats, handedness: Callable[[int], Floats]) -> Floats:
        """Choose between each image's best class and its twin. `handedness` takes an image's place."""
        scores = scores.copy()
        for image, best in enumerate(scores.argmax(axis=1).tolist()):
            if twin := self.of(best):
                lead = _SCORE_A_LOG_ODDS * float((handedness(image) - twin.middle) @ twin.direction)
                scores[image, [best, twin.column]] = scores[image, best] + np.minimum([lead, -lead], 0)
        return scores

    def columns(self, classes: Integers) -> Integers:
        """Give each class's twin, or the class itself if it has none."""
        return np.array([twin.column if (twin := self.of(each)) else each for each in classes.tolist()])

    def of(self, column: int) -> Twin | None:
        if column not in self._found:
            self._found[column] = self._search(column)
        return self._found[column]

    def _search(self, column: int) -> Twin | None:
        """Try the nearest of the classes whose handedness points the other way."""
        classes = self._classes
        if classes.handedness is None or classes.counts[column] < _FEWEST_PHOTOS:
            return None
        hands, tokens = classes.handedness.means, classes.class_token.means
        opposite = np.flatnonzero((hands @ hands[column] < 0) & (classes.counts >= _FEWEST_PHOTOS))
        apart = np.linalg.norm(tokens[opposite] - tokens[column], axis=1)
        for other in opposite[np.argsort(apart, kind="stable")[:_CANDIDATES]].tolist():
            pair = classes.rows(np.array([column, other]))
            moments = Moments(*(part[[column, other]] for part in classes.handedness))
            evidence, middle, direction = _discriminant(moments, pair.counts)
            if evidence > _LEAST_EVIDENCE + _EVIDENCE_A_GAP * max(0, cluster_gaps(pair, pair)[0, 1]):
                return Twin(other, middle, direction)
        return None


def _discriminant(pair: Moments, counts: Integers) -> tuple[float, Floats, Floats]:
    """Give the evidence that two classes' handedness is opposite, and then a `Twin`'s two vectors."""
    weights, width = counts / (counts.sum() - 2), pair.means.shape[1]
    rows = np.concatenate(pair.directions * np.sqrt(weights)[:, None, None])
    rest = (1 + _SHRINKAGE) * weights @ pair.variances - np.square(rows).sum() + 1e-6
    inverse = np.linalg.inv(rows.T @ rows + rest / width * np.eye(width))
    middle, half = pair.means.mean(axis=0), (pair.means[0] - pair.means[1]) / 2
    photos = 2 / (1 / counts).sum()
    evidence = photos * float(half @ inverse @ half - middle @ inverse @ middle)
    return evidence, middle, 2 * photos / (photos + _HALF_TRUSTED) * inverse @ half
