"""Scores on whitened features: the frozen backbone's cosine, plus a share of the experts'."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.statistics import Moments
from mote_edge.runtime.encoder.features import Features, dot, unit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.evidence import ENOUGH_PHOTOS, distinct_photos
from mote_edge.runtime.heads.label.fusion import Fusion
from mote_edge.runtime.heads.label.whitening import InverseRoot, Scatter, Whitening
from mote_edge.runtime.system.types import Floats, Integers, Mask

_FEW_PHOTOS_SHRINKAGE = 4.0
_UNSEEN_CLUSTERS = 3
_USUAL_COMMON_PART = 2.5
"""The mean feature's squared length over the variance about it, in varied photos. A fixed scene has more."""
_PROTOTYPE_NOISE = 0.5
_RIDGE = 0.3
_CLUSTERS_AT_ONCE = 256


class Matched(NamedTuple):
    """Pictures against the frozen backbone's prototypes."""

    descriptors: Floats
    """[images, width], whitened."""
    cosines: Floats
    """[images, clusters]"""
    scores: Floats
    """[images, classes]"""


class WhitenedSum:
    """Every photo weighs the same in the whitening, and a class scores as its best cluster."""

    def __init__(self, stats: ClassStatistics, shrinkage: float, expert_weight: float) -> None:
        clusters = stats.clusters
        self._stats, self._expert_weight = stats, expert_weight
        self._whiten = self._whitening(stats.scatter("descriptor", self._weights()), shrinkage)
        self.prototypes = self._whiten(clusters.descriptor.means)
        """[clusters, width]: whitened, and then of unit length."""
        self.lengths = np.sqrt(np.einsum("lw,lw->l", self.prototypes, self.prototypes))
        self.prototypes /= np.maximum(self.lengths, 1e-12)[:, None]
        if expert_weight:
            self._whiten_experts = self._whitening(stats.scatter("expert", self._weights()), shrinkage)
            self._expert_prototypes = unit(self._whiten_experts(clusters.expert.means))
        self._owner = stats.owner[stats.class_of_cluster]

    def __call__(self, features: Features) -> tuple[Floats, Mask]:
        """Give [images, classes] scores, and the experts that were kept."""
        _, frozen = self._cosines(features)
        if not self._expert_weight:
            return self._by_class(frozen), np.zeros((len(frozen), self._stats.experts), bool)
        experts = self._whiten_experts(features.experts[:, : self._stats.experts])
        fused, kept = Fusion().fuse(experts, self._expert_prototypes, self._owner)
        return self._by_class(frozen + self._expert_weight * dot(unit(fused), self._expert_prototypes)), kept

    def matched(self, features: Features) -> Matched:
        whitened, cosines = self._cosines(features)
        return Matched(whitened, cosines, self._by_class(cosines))

    def _cosines(self, features: Features) -> tuple[Floats, Floats]:
        """Give the whitened descriptors, and their cosines to the clusters."""
        whitened = self._whiten(features.descriptor)
        return whitened, dot(unit(whitened), self.prototypes)

    def _weights(self) -> Integers | Floats:
        return self._stats.clusters.counts

    def _whitening(self, scatter: Scatter, shrinkage: float) -> Whitening:
        return Whitening(scatter, shrinkage)

    def _by_class(self, scores: Floats) -> Floats:
        return self._stats.best_cluster(scores)


class BalancedSum(WhitenedSum):
    """The same, made fair to classes of few photos. With many photos in every class, little differs."""

    def __init__(self, stats: ClassStatistics, shrinkage: float, expert_weight: float) -> None:
        photos = distinct_photos(stats.clusters)
        self._photos: Floats = np.minimum(photos, ENOUGH_PHOTOS)
        scarcity = 1 / float(self._photos.mean())
        super().__init__(stats, shrinkage, expert_weight)
        # The mean of few photos is longer by their noise, which lowers every cosine to it.
        self._gains = np.sqrt(1 + _PROTOTYPE_NOISE / photos)
        # Ridge regression on the prototypes: what classes share counts less, where whitening cannot see it.
        firsts = np.unique(stats.class_of_cluster, return_index=True)[1]
        every = len(firsts) == len(self.prototypes)
        self._unmix = ridge_inverse(self.prototypes if every else self.prototypes[firsts], _RIDGE * scarcity)

    def _weights(self) -> Floats:
        return self._photos

    def _whitening(self, scatter: Scatter, shrinkage: float) -> Whitening:
        return balanced_whitening(scatter, shrinkage)

    def _by_class(self, scores: Floats) -> Floats:
        return self._unmix(super()._by_class(scores * self._gains))


def balanced_whitening(scatter: Scatter, shrinkage: float) -> Whitening:
    """Shrink more where the clusters have few photos, which are the scatter's weights."""
    more = _FEW_PHOTOS_SHRINKAGE / float(scatter.weights.mean())
    return Whitening(scatter, shrinkage + more, _centre_of(scatter.moments))


def _centre_of(moments: Moments) -> Floats:
    """Give the clusters' mean, drawn toward zero if they are few: it would lie right between two of them."""
    clusters, mean = len(moments.means), moments.means.mean(axis=0)
    between = sum(
        np.square(moments.means[at : at + _CLUSTERS_AT_ONCE] - mean).sum()
        for at in range(0, clusters, _CLUSTERS_AT_ONCE)
    )
    variance = float(moments.variances.mean() + between / max(clusters - 1, 1))
    reach = min(1.0, math.sqrt(_USUAL_COMMON_PART * variance / (float(mean @ mean) + 1e-12)))
    centre: Floats = mean * (1 - reach * _UNSEEN_CLUSTERS / (clusters + _UNSEEN_CLUSTERS))
    return centre


def ridge_inverse(rows: Floats, weight: float) -> Callable[[Floats], Floats]:
    """Give what multiplies [images, rows] by the inverse of 1 + weight * rows * rows'."""
    count, width = rows.shape
    if count <= width:
        return partial(dot, rows=np.linalg.inv(np.eye(count) + weight * dot(rows, rows)).astype(np.float32))
    identity = np.eye(width, dtype=np.float32)
    root = InverseRoot(identity / weight + rows.T @ rows)(identity)
    inner = root @ root.T  # Woodbury's identity
    return lambda scores: scores - dot(scores @ rows @ inner, rows)
