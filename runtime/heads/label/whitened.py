"""The classes' prototypes after whitening, and the scores that cosines to them give."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from mote_edge.runtime.classes.statistics import Moments
from mote_edge.runtime.encoder.features import dot
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.evidence import distinct_photos
from mote_edge.runtime.heads.label.whitening import InverseRoot, Scatter, Whitening
from mote_edge.runtime.system.types import Floats

_FEW_PHOTOS_SHRINKAGE = 4.0
_UNSEEN_CLUSTERS = 3
_USUAL_COMMON_PART = 2.5
"""The mean feature's squared length over the variance about it, in varied photos. A fixed scene has more."""
_PROTOTYPE_NOISE = 0.5
_RIDGE = 0.3
_CLUSTERS_AT_ONCE = 256


class WhitenedPrototypes:
    """One kind of feature's whitening, and each cluster's mean under it.

    `balanced` makes the scores fair to classes of few photos. Without it, every photo weighs the same.
    """

    def __init__(
        self,
        stats: ClassStatistics,
        kind: Literal["descriptor", "expert"],
        shrinkage: float,
        *,
        balanced: bool = True,
        ridge: bool = True,
    ) -> None:
        self._stats, self._balanced = stats, balanced
        if balanced:
            self.whiten = balanced_whitening(stats.scatter(kind, stats.photos), shrinkage)
        else:
            self.whiten = Whitening(stats.scatter(kind, stats.clusters.counts), shrinkage)
        self._take(getattr(stats.clusters, kind).means)
        if balanced:
            # The mean of few photos is longer by their noise, which lowers every cosine to it.
            self._gains = np.sqrt(1 + _PROTOTYPE_NOISE / distinct_photos(stats.clusters))
        self._unmix: Callable[[Floats], Floats] = np.asarray
        if balanced and ridge:
            # Ridge regression on the prototypes: what classes share counts less, where whitening misses it.
            firsts = np.unique(stats.class_of_cluster, return_index=True)[1]
            rows = self.prototypes if len(firsts) == len(self.prototypes) else self.prototypes[firsts]
            self._unmix = ridge_inverse(rows, _RIDGE / float(stats.photos.mean()))

    def _take(self, means: Floats) -> None:
        self.prototypes = self.whiten(means)
        """[clusters, width]: whitened, and then divided by their `lengths`."""
        self.lengths = np.sqrt(np.einsum("cw,cw->c", self.prototypes, self.prototypes))
        self.prototypes /= np.maximum(self.lengths, 1e-12)[:, None]

    def with_means(self, means: Floats) -> WhitenedPrototypes:
        """Give the same whitening, with other means for the clusters."""
        other = copy.copy(self)
        other._take(means)
        return other

    def class_scores(self, cosines: Floats) -> Floats:
        """Turn [images, clusters] cosines into [images, classes] scores, by each class's best cluster."""
        if not self._balanced:
            return self._stats.best_cluster(cosines)
        return self._unmix(self._stats.best_cluster(cosines * self._gains))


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
