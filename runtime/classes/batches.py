"""Folding batches of taught photos into a class's clusters, on a device or in a model."""

from collections.abc import Sequence

from mote_edge.runtime.classes.clusters import cluster_gaps, in_nearest_cluster, pool, with_cluster
from mote_edge.runtime.classes.statistics import Statistics

FEWEST_FOR_A_CLUSTER = 5
"""Fewer photos of a known class are corrections. As a cluster, they would win photos from its neighbours."""
_UNLIKE = 6.0
"""A gap between clusters. Whitening would discount so wide a spread, and with it what tells classes apart."""


def with_batches(clusters: Statistics | None, batches: Sequence[Statistics]) -> tuple[Statistics, list[int]]:
    """Give a class's clusters once it has more rows. Sort them by their content, and time plays no part.

    Corrections join the nearest cluster. Those that are unlike them all wait until they are enough for
    one of their own: their places are given too.
    """
    small = {place: row for place, row in enumerate(batches) if row.counts[0] < FEWEST_FOR_A_CLUSTER}
    for row in (row for place, row in enumerate(batches) if place not in small):
        clusters = row if clusters is None else with_cluster(clusters, row)
    if clusters is None:
        return pool(Statistics.join(batches)), []
    unlike = {place: row for place, row in small.items() if cluster_gaps(clusters, row).min() > _UNLIKE}
    if alike := [row for place, row in small.items() if place not in unlike]:
        clusters = in_nearest_cluster(clusters, pool(Statistics.join(alike)))
    if sum(row.counts[0] for row in unlike.values()) < FEWEST_FOR_A_CLUSTER:
        return clusters, list(unlike)
    return with_cluster(clusters, pool(Statistics.join(list(unlike.values())))), []
