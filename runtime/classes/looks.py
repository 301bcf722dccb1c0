"""Classes with several looks: choosing rows, adding a look to a class, and merging looks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mote_edge.runtime.classes.features import squared_distances
from mote_edge.runtime.classes.statistics import Moments, Statistics
from mote_edge.runtime.system.types import Arrays, Floats, Integers

MOST_LOOKS = 8
"""Of one class."""

_SAME_LOOK = 0.05
"""A gap between two looks."""
_FULL_SAY = 50
"""A look with more photos has no more say in the usual spread."""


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
        descriptor=_pool_moments(looks.descriptor, shares),
        expert=_pool_moments(looks.expert, shares),
        training=_pool_alignment(looks, shares) if looks.training else {},
        small=looks.small and pool(replace(looks.small, counts=looks.counts)),
    )


def with_look(looks: Statistics, new: Statistics) -> Statistics:
    """Give a class's looks once it has new photos, which join an old look only if they are just like it."""
    every, newest = Statistics.join([looks, new]), len(looks.counts)
    gaps = look_gaps(every, every.rows(slice(newest, None)))[0, :newest]
    if gaps.min() <= _SAME_LOOK:
        return _merged(every, int(gaps.argmin()), newest)
    if newest < MOST_LOOKS:
        return every
    # Make room by the merger that moves an old prototype least, so that a large look swallows no small one.
    counts = looks.counts
    moves = _distances(looks, looks) * (np.maximum.outer(counts, counts) / np.add.outer(counts, counts)) ** 2
    moves[np.tril_indices(newest)] = np.inf
    return _merged(every, *divmod(int(moves.argmin()), newest))


def in_nearest_look(looks: Statistics, new: Statistics) -> Statistics:
    """Give a class's looks once new photos have joined the one that they are most like."""
    return _merged(Statistics.join([looks, new]), int(_distances(looks, new).argmin()), len(looks.counts))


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


def look_gaps(looks: Statistics, others: Statistics) -> Floats:
    """Give [others, looks] squared distances between prototypes, in units of the looks' usual variance.

    What the chance of few photos would explain is taken off, so two samples of one look are about 0 apart.
    """
    say = np.minimum(looks.counts - 1, _FULL_SAY)
    variances = looks.descriptor.variances * looks.counts / np.maximum(looks.counts - 1, 1)
    usual = max(float(say @ variances) / max(1, say.sum()), 1e-9)
    gaps: Floats = _distances(looks, others) / usual - np.add.outer(1 / others.counts, 1 / looks.counts)
    return gaps


def _distances(looks: Statistics, others: Statistics) -> Floats:
    return squared_distances(*(each.descriptor.means.astype(np.float64) for each in (others, looks)))


def _merged(looks: Statistics, first: int, second: int) -> Statistics:
    """Pool two rows, in the place of the first."""
    rest = [row for row in range(first + 1, len(looks.counts)) if row != second]
    pooled = pool(looks.rows(np.array([first, second])))
    return Statistics.join([looks.rows(slice(first)), pooled, looks.rows(np.array(rest, np.int64))])
