"""How alike two looks are, from their statistics alone: which to merge, and which classes may be confused."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from mote_edge.runtime.classes.looks import pool
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.decisions.knowledge import Knowledge
from mote_edge.runtime.system.types import Floats

MOST_LOOKS = 8
"""Of one class."""

# Gaps, as `_gaps` gives them.
_SAME_LOOK = 0.05
_CONFUSABLE = 0.4

_MOST_CONFUSIONS = 2
_FULL_SAY = 50
"""A look with more photos has no more say in the usual spread."""


def with_look(looks: Statistics, new: Statistics) -> Statistics:
    """Give a class's looks once it has new photos, which join an old look only if they are just like it."""
    every, newest = Statistics.join([looks, new]), len(looks.counts)
    gaps = _gaps(every, every.rows(slice(newest, None)))[0, :newest]
    if gaps.min() <= _SAME_LOOK:
        return _merged(every, int(gaps.argmin()), newest)
    if newest < MOST_LOOKS:
        return every
    # Make room by the merger that moves an old prototype least, so that a large look swallows no small one.
    counts = looks.counts
    moves = _distances(looks, looks) * (np.maximum.outer(counts, counts) / np.add.outer(counts, counts)) ** 2
    moves[np.tril_indices(newest)] = np.inf
    return _merged(every, *divmod(int(moves.argmin()), newest))


def likely_confusions(
    knowledge: Knowledge, class_ids: Collection[int], among: Collection[int]
) -> dict[str, tuple[str, ...]]:
    """Name, for each of some classes, the few others of `among` that lie within reach of it."""
    looks, labels = knowledge.looks, knowledge.labels
    ours = np.isin(knowledge.statistics.class_ids, list(class_ids))
    own_looks = np.flatnonzero(ours[knowledge.class_of_look])
    gaps = -knowledge.best_look(-_gaps(looks, looks.rows(own_looks)))  # [own looks, classes]
    gaps[:, ~np.isin(knowledge.statistics.class_ids, list(among))] = np.inf
    confusions = {}
    for column in np.flatnonzero(ours):
        least = gaps[knowledge.class_of_look[own_looks] == column].min(axis=0)
        least[column] = np.inf
        nearest = np.argsort(least, kind="stable")[:_MOST_CONFUSIONS]
        if near := tuple(labels[other] for other in nearest if least[other] <= _CONFUSABLE):
            confusions[labels[column]] = near
    return confusions


def _gaps(looks: Statistics, others: Statistics) -> Floats:
    """Give [others, looks] squared distances between prototypes, in units of the looks' usual variance.

    What the chance of few photos would explain is taken off, so two samples of one look are about 0 apart.
    """
    say = np.minimum(looks.counts - 1, _FULL_SAY)
    variances = looks.wide.variances * looks.counts / np.maximum(looks.counts - 1, 1)
    usual = max(float(say @ variances) / max(1, say.sum()), 1e-9)
    gaps: Floats = _distances(looks, others) / usual - np.add.outer(1 / others.counts, 1 / looks.counts)
    return gaps


def _distances(looks: Statistics, others: Statistics) -> Floats:
    first, second = others.wide.means.astype(np.float64), looks.wide.means.astype(np.float64)
    squared: Floats = np.add.outer((first**2).sum(axis=1), (second**2).sum(axis=1)) - 2 * first @ second.T
    return squared


def _merged(looks: Statistics, first: int, second: int) -> Statistics:
    """Pool two rows, in the place of the first."""
    rest = [row for row in range(first + 1, len(looks.counts)) if row != second]
    pooled = pool(looks.rows(np.array([first, second])))
    return Statistics.join([looks.rows(slice(first)), pooled, looks.rows(np.array(rest, np.int64))])
