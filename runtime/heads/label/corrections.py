"""Views whose class an operator has given. Each decides for the pictures that are nearly the same as it."""

import numpy as np

from mote_edge.runtime.encoder.features import squared_distances
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.system.types import Floats, Integers, Mask

_REACH = 0.4
"""As a share of the squared distance from a view to the nearest other class, whose photos lie further."""
_SAME_VIEW = 0.4
"""As a share of the reach."""


class Corrections:
    def __init__(self, stats: ClassStatistics, descriptors: Floats, columns: Integers) -> None:
        """The [views, width] descriptors are oldest first. Each has its class's column, or -1 for none."""
        self._views, self._columns = descriptors, columns
        apart = squared_distances(descriptors, stats.clusters.descriptor.means)
        apart[columns[:, None] == stats.class_of_cluster] = np.inf
        self._reach = _REACH * np.minimum(apart.min(axis=1), np.square(descriptors).sum(axis=1) / 2) + 1e-4

    def __call__(self, descriptors: Floats) -> tuple[Integers, Floats]:
        """Give each image's column and chance: 1 on a view, 0.5 at the edge of its reach, and 0 beyond."""
        apart = squared_distances(descriptors, self._views)
        within = apart <= self._reach
        nearest = np.where(within, apart, np.inf).argmin(axis=1)
        if within.sum(axis=1).max() > 1:  # of two corrections of one view, the later one counts
            same = within & self.same_view(self._views[nearest])
            nearest = np.where(same, np.arange(len(self._views)), nearest[:, None]).max(axis=1)
        depth, columns = apart[np.arange(len(apart)), nearest] / self._reach[nearest], self._columns[nearest]
        return columns, np.where((depth <= 1) & (columns >= 0), 1 - depth / 2, 0)

    def same_view(self, descriptors: Floats) -> Mask:
        """Mark [images, views]."""
        same: Mask = squared_distances(descriptors, self._views) <= _SAME_VIEW * self._reach
        return same
