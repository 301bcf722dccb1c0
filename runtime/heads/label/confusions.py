"""Which classes may be confused, from their statistics alone."""

from collections.abc import Collection

import numpy as np

from mote_edge.runtime.classes.clusters import cluster_gaps
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics

_CONFUSABLE = 0.4
"""A gap between two clusters."""
_MOST_CONFUSIONS = 2


def likely_confusions(
    stats: ClassStatistics, class_ids: Collection[int], among: Collection[int]
) -> dict[str, tuple[str, ...]]:
    """Name, for each of some classes, the few others of `among` that lie within reach of it."""
    clusters, labels = stats.clusters, stats.labels
    ours = np.isin(stats.statistics.class_ids, list(class_ids))
    own_clusters = np.flatnonzero(ours[stats.class_of_cluster])
    gaps = -stats.best_cluster(
        -cluster_gaps(clusters, clusters.rows(own_clusters))
    )  # [own clusters, classes]
    gaps[:, ~np.isin(stats.statistics.class_ids, list(among))] = np.inf
    confusions = {}
    for column in np.flatnonzero(ours):
        least = gaps[stats.class_of_cluster[own_clusters] == column].min(axis=0)
        least[column] = np.inf
        nearest = np.argsort(least, kind="stable")[:_MOST_CONFUSIONS]
        if near := tuple(labels[other] for other in nearest if least[other] <= _CONFUSABLE):
            confusions[labels[column]] = near
    return confusions
