"""Classes with several looks: a row of statistics for each, and the one row that sums them up."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mote_edge.runtime.classes.statistics import Arrays, Moments, Statistics
from mote_edge.runtime.system.types import Floats, Integers


def looks_of(statistics: Statistics, class_ids: Sequence[int]) -> Statistics:
    """Select some classes' rows, class by class in the order given."""
    places = {class_id: place for place, class_id in enumerate(class_ids)}
    columns = np.array([places.get(class_id, -1) for class_id in statistics.class_ids.tolist()])
    order = np.argsort(columns, kind="stable")[np.count_nonzero(columns < 0) :]
    return statistics if np.array_equal(order, np.arange(len(columns))) else statistics.rows(order)


def first_looks(looks: Statistics) -> Integers:
    """Give the row at which each class starts."""
    return np.flatnonzero(np.diff(looks.class_ids, prepend=-1))


def by_class(looks: Statistics) -> Statistics:
    """Give one row for each class, whose looks must lie together."""
    starts = first_looks(looks)
    if len(starts) == len(looks.counts):
        return looks
    ends = [*starts[1:], len(looks.counts)]
    return Statistics.join([pool(looks.rows(slice(*span))) for span in zip(starts, ends, strict=True)])


def pool(looks: Statistics) -> Statistics:
    """Merge rows of one class into the row that all their photos would give, but for directions not kept."""
    if len(looks.counts) == 1:
        return looks
    shares = looks.counts / looks.counts.sum()
    return Statistics(
        class_ids=looks.class_ids[:1],
        counts=looks.counts.sum(keepdims=True),
        class_token=_pool_moments(looks.class_token, shares),
        wide=_pool_moments(looks.wide, shares),
        expert=_pool_moments(looks.expert, shares),
        training=_pool_alignment(looks, shares) if looks.training else {},
    )


def _between(means: Floats, shares: Floats) -> Floats:
    """Give rows whose outer products sum to the covariance of the means."""
    deviations: Floats = np.sqrt(shares)[:, None] * (means - shares @ means)
    return deviations


def _pool_moments(moments: Moments, shares: Floats) -> Moments:
    between, kept = _between(moments.means, shares), np.zeros_like(moments.directions[:1])
    if kept.size:
        within = np.sqrt(shares)[:, None, None] * moments.directions
        _, lengths, axes = np.linalg.svd(np.concatenate([*within, between]), full_matrices=False)
        kept[0, : len(lengths)] = (lengths[:, None] * axes)[: kept.shape[1]]
    variance = np.array([shares @ moments.variances + np.square(between).sum()], np.float32)
    return Moments((shares @ moments.means)[None].astype(np.float32), kept, variance)


def _pool_alignment(looks: Statistics, shares: Floats) -> Arrays:
    """Merge what TUNA keeps: unbiased covariances, and the head's row as the first look trained it."""
    photos, between = looks.counts.sum(), _between(looks.expert.means, shares)
    scatter = np.tensordot(looks.counts - 1, looks.training["covariances"], 1) + photos * between.T @ between
    return {
        "covariances": (scatter / (photos - 1))[None].astype(np.float32),
        "head": looks.training["head"][:1],
    }
