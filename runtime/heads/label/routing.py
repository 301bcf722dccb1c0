"""MoTE's filter before the experts' passes: an expert runs only where its task's classes are in doubt."""

from collections.abc import Callable

import numpy as np

from mote_edge.runtime.classes.statistics import Moments
from mote_edge.runtime.encoder.features import dot, unit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.evidence import ENOUGH_PHOTOS
from mote_edge.runtime.heads.label.fusion import Fusion
from mote_edge.runtime.heads.label.whitened import balanced_whitening
from mote_edge.runtime.heads.label.whitening import Scatter, Whitening
from mote_edge.runtime.system.types import Floats, Integers, Mask

Ask = Callable[[Integers, Integers], Floats]
"""From pairs of an image's place and an expert's, to that expert's feature of that image."""

MOST_ROUTED = 2
_DOUBT = 0.05
"""A task's expert is asked when its classes other than the best have this chance together."""


class Routing:
    """Asks the experts of the tasks in doubt. Each only reorders its own task's classes."""

    def __init__(
        self, stats: ClassStatistics, shares: Callable[[Floats], Floats], shrinkage: float, weight: float
    ) -> None:
        self._stats, self._shares, self._shrinkage, self._weight = stats, shares, shrinkage, weight
        self._prototypes = unit(stats.clusters.expert.means)
        self._owner_of_cluster = stats.owner[stats.class_of_cluster]
        self._whitened: dict[int, tuple[Whitening, Floats]] = {}

    def __call__(self, scores: Floats, ask: Ask, *, always: bool = False) -> tuple[Floats, Mask]:
        """Give the [images, classes] scores after the experts' say, and the experts that were kept."""
        kept = np.zeros((len(scores), self._stats.experts), bool)
        images, experts = self._wanted(scores, -0.5 if always else _DOUBT)
        if not len(images):
            return scores, kept
        features, scores = ask(images, experts), scores.copy()
        cosines = self._stats.best_cluster(dot(unit(features), self._prototypes))
        reliable = self._stats.owner[cosines.argmax(axis=1)] == experts
        weights = Fusion().weights(cosines) * reliable
        for pair in np.flatnonzero(reliable):
            image, own = images[pair], self._stats.owner == experts[pair]
            say = self._weight * weights[pair] / weights[images == image].max()
            fused = scores[image, own] + say * self._own_cosines(experts[pair], features[pair])[own]
            scores[image, own] = fused - fused.max() + scores[image, own].max()
            kept[image, experts[pair]] = True
        return scores, kept

    def _wanted(self, scores: Floats, least: float) -> tuple[Integers, Integers]:
        """List the pairs of an image and an expert to ask."""
        owner, shares = self._stats.owner, self._shares(scores)
        starts = np.flatnonzero(np.diff(owner, prepend=-2))  # a task's classes lie together
        doubts = np.add.reduceat(shares, starts, axis=1) - np.maximum.reduceat(shares, starts, axis=1)
        doubts[:, owner[starts] < 0] = -1
        most = np.argsort(-doubts, axis=1, kind="stable")[:, :MOST_ROUTED]
        images, ranks = np.nonzero(np.take_along_axis(doubts, most, axis=1) >= least)
        return images, owner[starts][most[images, ranks]]

    def _own_cosines(self, expert: int, feature: Floats) -> Floats:
        """Score a task's classes, whitened by their own spread under its expert. Others get 0."""
        clusters, own = self._stats.clusters, self._owner_of_cluster == expert
        if expert not in self._whitened:
            moments = Moments(*(part[own] for part in clusters.expert))
            photos = np.minimum(clusters.counts[own], ENOUGH_PHOTOS)
            whiten = balanced_whitening(Scatter(moments, photos), self._shrinkage)
            self._whitened[expert] = whiten, unit(whiten(moments.means))
        whiten, prototypes = self._whitened[expert]
        cosines = np.zeros(len(own), np.float32)
        cosines[own] = dot(unit(whiten(feature)), prototypes)
        return self._stats.best_cluster(cosines)
