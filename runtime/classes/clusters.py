"""A class has up to eight clusters of similar photos, each a row of statistics with its own prototype."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from mote_edge.runtime.classes.statistics import Moments, Statistics, main_directions
from mote_edge.runtime.encoder.features import squared_distances
from mote_edge.runtime.system.types import Arrays, Floats, Integers

MOST_CLUSTERS = 8
"""Of one class."""
FEWEST_FOR_A_CLUSTER = 5
"""Fewer photos of a known class are corrections. As a cluster, they would win photos from its neighbours."""

_SAME_CLUSTER = 0.05
"""A gap between two clusters."""
_UNLIKE = 6.0
"""A gap so wide that whitening would discount it, and with it what tells classes apart."""
_FULL_SAY = 50
"""A cluster with more photos has no more say in the usual spread."""


def clusters_of(statistics: Statistics, class_ids: Sequence[int]) -> Statistics:
    """Select some classes' rows, class by class in the order given."""
    places = {class_id: place for place, class_id in enumerate(class_ids)}
    columns = np.array([places.get(class_id, -1) for class_id in statistics.class_ids.tolist()])
    order = np.argsort(columns, kind="stable")[np.count_nonzero(columns < 0) :]
    return statistics if np.array_equal(order, np.arange(len(columns))) else statistics.rows(order)


def first_clusters(clusters: Statistics) -> Integers:
    """Give the row at which each class starts."""
    return np.flatnonzero(np.diff(clusters.class_ids, prepend=-1))


def by_class(clusters: Statistics) -> Statistics:
    """Give one row for each class, whose clusters must lie together."""
    starts = first_clusters(clusters)
    if len(starts) == len(clusters.counts):
        return clusters
    ends = [*starts[1:], len(clusters.counts)]
    return Statistics.join([pool(clusters.rows(slice(*span))) for span in zip(starts, ends, strict=True)])


def pool(clusters: Statistics) -> Statistics:
    """Merge rows of one class into the row that all their photos would give, but for directions not kept."""
    if len(clusters.counts) == 1:
        return clusters
    shares = clusters.counts / clusters.counts.sum()
    return Statistics(
        class_ids=clusters.class_ids[:1],
        counts=clusters.counts.sum(keepdims=True),
        class_token=_pool_moments(clusters.class_token, shares),
        descriptor=_pool_moments(clusters.descriptor, shares),
        expert=_pool_moments(clusters.expert, shares),
        training=_pool_alignment(clusters, shares) if clusters.training else {},
        small=clusters.small and _pool_moments(clusters.small, shares),
        handedness=clusters.handedness and _pool_moments(clusters.handedness, shares),
    )


def with_cluster(clusters: Statistics, new: Statistics) -> Statistics:
    """Add a row to a class's clusters. It joins an old cluster only if it is just like it."""
    every, newest = Statistics.join([clusters, new]), len(clusters.counts)
    gaps = cluster_gaps(every, every.rows(slice(newest, None)))[0, :newest]
    if gaps.min() <= _SAME_CLUSTER:
        return _merged(every, int(gaps.argmin()), newest)
    if newest < MOST_CLUSTERS:
        return every
    # Make room by the merger that moves an old prototype least, so a large cluster swallows no small one.
    counts = clusters.counts
    moves = (
        _distances(clusters, clusters)
        * (np.maximum.outer(counts, counts) / np.add.outer(counts, counts)) ** 2
    )
    moves[np.tril_indices(newest)] = np.inf
    return _merged(every, *divmod(int(moves.argmin()), newest))


def with_lessons(
    clusters: Statistics | None, lessons: Sequence[Statistics], *, may_wait: bool = True
) -> tuple[Statistics, list[int]]:
    """Add a row for each lesson to a class's clusters, on a device or in a model.

    Small lessons are corrections, and join the nearest cluster. Those that are unlike every cluster wait
    until they are enough for one of their own: their places are given too.
    """
    small = {place: row for place, row in enumerate(lessons) if row.counts[0] < FEWEST_FOR_A_CLUSTER}
    for row in (row for place, row in enumerate(lessons) if place not in small):
        clusters = row if clusters is None else with_cluster(clusters, row)
    if clusters is None:
        return pool(Statistics.join(lessons)), []
    if not small:
        return clusters, []
    corrections = Statistics.join(list(small.values()))
    unlike = cluster_gaps(clusters, corrections).min(axis=1) > _UNLIKE
    if not unlike.all():
        alike = pool(corrections.rows(~unlike))
        nearest = int(_distances(clusters, alike).argmin())
        clusters = _merged(Statistics.join([clusters, alike]), nearest, len(clusters.counts))
    if corrections.counts[unlike].sum() < (FEWEST_FOR_A_CLUSTER if may_wait else 1):
        return clusters, list(compress(small, unlike))
    return with_cluster(clusters, pool(corrections.rows(unlike))), []


def _between(means: Floats, shares: Floats) -> Floats:
    """Give rows whose outer products sum to the covariance of the means."""
    deviations: Floats = np.sqrt(shares)[:, None] * (means - shares @ means)
    return deviations


def _pool_moments(moments: Moments, shares: Floats) -> Moments:
    between = _between(moments.means, shares)
    within = np.sqrt(shares)[:, None, None] * moments.directions
    kept = main_directions(np.concatenate([*within, between]), moments.directions.shape[1])[None]
    variance = np.array([shares @ moments.variances + np.square(between).sum()], np.float32)
    return Moments((shares @ moments.means)[None].astype(np.float32), kept, variance)


def _pool_alignment(clusters: Statistics, shares: Floats) -> Arrays:
    """Merge what TUNA keeps: unbiased covariances, and the head's row as the first cluster trained it."""
    photos, between = clusters.counts.sum(), _between(clusters.expert.means, shares)
    scatter = (
        np.tensordot(clusters.counts - 1, clusters.training["covariances"], 1) + photos * between.T @ between
    )
    return {
        "covariances": (scatter / (photos - 1))[None].astype(np.float32),
        "head": clusters.training["head"][:1],
    }


def cluster_gaps(clusters: Statistics, others: Statistics) -> Floats:
    """Give [others, clusters] squared distances between prototypes, in units of the clusters' usual variance.

    What the chance of few photos would explain is taken off, so two samples of one cluster are about 0 apart.
    """
    say = np.minimum(clusters.counts - 1, _FULL_SAY)
    variances = clusters.descriptor.variances * clusters.counts / np.maximum(clusters.counts - 1, 1)
    usual = max(float(say @ variances) / max(1, say.sum()), 1e-9)
    gaps: Floats = _distances(clusters, others) / usual - np.add.outer(1 / others.counts, 1 / clusters.counts)
    return gaps


def _distances(clusters: Statistics, others: Statistics) -> Floats:
    return squared_distances(*(each.descriptor.means.astype(np.float64) for each in (others, clusters)))


def _merged(clusters: Statistics, first: int, second: int) -> Statistics:
    """Pool two rows, in the place of the first."""
    rest = [row for row in range(first + 1, len(clusters.counts)) if row != second]
    pooled = pool(clusters.rows(np.array([first, second])))
    return Statistics.join([clusters.rows(slice(first)), pooled, clusters.rows(np.array(rest, np.int64))])
