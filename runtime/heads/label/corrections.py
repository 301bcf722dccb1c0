"""Views whose class an operator has given. Each decides for the pictures that are nearly the same as it."""

import numpy as np

from mote_edge.runtime.encoder.features import Features, squared_distances
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.system.types import Floats, Integers

_REACH = 0.4
"""As a share of the squared distance from a view to the nearest other class, whose photos lie further."""


class Corrections:
    def __init__(self, stats: ClassStatistics, descriptors: Floats, columns: Integers) -> None:
        """Each of the [views, width] descriptors has the column of its class."""
        self._views, self._columns = descriptors, columns
        apart = squared_distances(descriptors, stats.clusters.descriptor.means)
        apart[columns[:, None] == stats.class_of_cluster] = np.inf
        self._reach = _REACH * np.minimum(apart.min(axis=1), np.square(descriptors).sum(axis=1) / 2) + 1e-4

    def __call__(self, features: Features) -> tuple[Integers, Floats]:
        """Give each image's column and chance: 1 on a view, 0.5 at the edge of its reach, and 0 beyond."""
        apart = squared_distances(features.descriptor, self._views)
        nearest = np.where(apart <= self._reach, apart, np.inf).argmin(axis=1)
        depth = apart[np.arange(len(apart)), nearest] / self._reach[nearest]
        return self._columns[nearest], np.where(depth <= 1, 1 - depth / 2, 0)
