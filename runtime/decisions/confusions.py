"""Which classes may be confused, from their statistics alone."""

from collections.abc import Collection

import numpy as np

from mote_edge.runtime.classes.looks import look_gaps
from mote_edge.runtime.decisions.knowledge import Knowledge

_CONFUSABLE = 0.4
"""A gap between two looks."""
_MOST_CONFUSIONS = 2


def likely_confusions(
    knowledge: Knowledge, class_ids: Collection[int], among: Collection[int]
) -> dict[str, tuple[str, ...]]:
    """Name, for each of some classes, the few others of `among` that lie within reach of it."""
    looks, labels = knowledge.looks, knowledge.labels
    ours = np.isin(knowledge.statistics.class_ids, list(class_ids))
    own_looks = np.flatnonzero(ours[knowledge.class_of_look])
    gaps = -knowledge.best_look(-look_gaps(looks, looks.rows(own_looks)))  # [own looks, classes]
    gaps[:, ~np.isin(knowledge.statistics.class_ids, list(among))] = np.inf
    confusions = {}
    for column in np.flatnonzero(ours):
        least = gaps[knowledge.class_of_look[own_looks] == column].min(axis=0)
        least[column] = np.inf
        nearest = np.argsort(least, kind="stable")[:_MOST_CONFUSIONS]
        if near := tuple(labels[other] for other in nearest if least[other] <= _CONFUSABLE):
            confusions[labels[column]] = near
    return confusions
