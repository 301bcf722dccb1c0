"""How much the photos of each cluster tell about the next one."""

import math

import numpy as np

from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.system.types import Floats

ENOUGH_PHOTOS = 50
"""Wherever clusters are pooled, none weighs more than this many photos."""

_VARIED = 0.15
"""The share of the variance that lies within a cluster when its photos are independent, at the least."""
_USUAL_SIMILARITY = 0.55
_USUAL_WEIGHT = 2
_MOST_EXPECTED = 0.85
_ENOUGH_CLUSTERS = 1024
"""The median similarity between neighbouring clusters is taken from at most this many."""


def distinct_photos(clusters: Statistics) -> Floats:
    """Count each cluster's photos, such that near-identical frames come to little more than one."""
    means, within = clusters.class_token.means, clusters.class_token.variances
    if len(np.unique(clusters.class_ids)) == 1:  # zero, the mean of unrelated things, stands in for a second
        means = np.stack([means.mean(axis=0), np.zeros_like(means[0])])
    between = float(means.var(axis=0, ddof=1).sum())
    variety = np.minimum(1, within / (within + between + 1e-12) / _VARIED)
    photos: Floats = (1 + (clusters.counts - 1) * variety**2).astype(np.float32)
    return photos


def expected_cosines(clusters: Statistics) -> Floats:
    """Predict the cosine of a new photo's class token to the mean of its own cluster.

    Photos of a cluster are taken to share one vector, and to differ by independent noise. Their similarity is
    the cosine of any two. Few photos say little of it, so it leans on a usual value, or on the similarity of
    neighbouring clusters if that is more: photos of one thing are at least as alike as those of two.
    """
    power, variances = np.square(clusters.class_token.means).sum(axis=-1), clusters.class_token.variances
    seen = (power - variances / np.maximum(clusters.counts - 1, 1)) / (power + variances + 1e-12)
    photos = distinct_photos(clusters)
    scaled = clusters.class_token.means / np.sqrt(power + variances + 1e-12)[:, None]
    asked = np.arange(len(scaled))[:: math.ceil(len(scaled) / _ENOUGH_CLUSTERS)]
    across = scaled[asked] @ scaled.T  # the similarity of photos of two clusters
    across[np.arange(len(asked)), asked] = 0
    usual = max(_USUAL_SIMILARITY, float(np.median(across.max(axis=1))))
    similarity = ((photos - 1) * seen + _USUAL_WEIGHT * usual) / (photos - 1 + _USUAL_WEIGHT)
    similarity = np.maximum(similarity, 0.05)
    cosines: Floats = np.minimum(similarity / np.sqrt(similarity + (1 - similarity) / photos), _MOST_EXPECTED)
    return cosines
