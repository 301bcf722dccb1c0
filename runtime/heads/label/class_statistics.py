"""All that a decision rule may know of the classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mote_edge.runtime.classes.catalogue import KnownClass, Task, classes_of, expert_of_class
from mote_edge.runtime.classes.clusters import by_class, clusters_of, first_clusters
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.heads.label.evidence import ENOUGH_PHOTOS, distinct_photos, expected_cosines
from mote_edge.runtime.heads.label.mirror_twins import MirrorTwins
from mote_edge.runtime.heads.label.whitening import Scatter
from mote_edge.runtime.system.types import Floats, Integers, Mask

_SLOW_CLUSTERS = 128


@dataclass(frozen=True)
class ClassStatistics:
    """Classes are in the order of the scores' columns."""

    statistics: Statistics
    """One row for each class: its clusters merged, each by its number of photos."""
    owner: Integers
    """[classes]: each class's place on the expert axis, or -1 if its task has no expert."""
    head: Floats | None = None
    """[classes, width]: TUNA's aligned cosine head, if the recipe keeps one."""
    _clusters: Statistics | None = None
    _classes: tuple[KnownClass, ...] = ()
    _scatters: dict[str, Scatter] = field(default_factory=dict, compare=False, repr=False)
    _small_scatters: dict[str, Scatter] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, tasks: Sequence[Task], statistics: Statistics, head: Floats | None = None) -> ClassStatistics:
        """`statistics` has a row for each cluster, in any order. Rows of other classes are left out."""
        classes = tuple(known for known, _ in classes_of(tasks))
        clusters = clusters_of(statistics, [known.id for known in classes])
        return cls(by_class(clusters), expert_of_class(tasks), head, clusters, classes)

    def following(self, earlier: ClassStatistics | None) -> ClassStatistics:
        """Let what is slow to derive start from that of nearly the same classes."""
        if earlier is None:
            return self
        return replace(self, _scatters=dict(earlier._scatters), _small_scatters=dict(earlier._small_scatters))

    @property
    def small(self) -> ClassStatistics | None:
        """The same classes as the small pass sees them, if all have rows for it."""
        if self.clusters.small is None or self.statistics.small is None:
            return None
        return replace(
            self,
            statistics=replace(self.statistics, descriptor=self.statistics.small),
            _clusters=replace(self.clusters, descriptor=self.clusters.small),
            _scatters=self._small_scatters,
        )

    def scatter(self, kind: Literal["descriptor", "expert"], weights: Integers | Floats) -> Scatter:
        """Give the clusters' scatter in one kind of feature."""
        scatter = Scatter(getattr(self.clusters, kind), weights, self._scatters.pop(kind, None))
        if len(weights) >= _SLOW_CLUSTERS:
            self._scatters[kind] = scatter
        return scatter

    @property
    def labels(self) -> list[str]:
        """Each class's name."""
        return [known.name for known in self._classes]

    @property
    def background(self) -> Mask:
        """[classes]: which were taught as background."""
        return np.array([known.background for known in self._classes] or [False] * len(self.owner))

    @property
    def clusters(self) -> Statistics:
        """A row for each cluster, class by class. A class has one, and may gain more from `train extend`."""
        return self._clusters or self.statistics

    @cached_property
    def class_of_cluster(self) -> Integers:
        """[clusters]: each cluster's column."""
        clusters = np.arange(len(self.clusters.counts))
        return np.searchsorted(self._first_clusters, clusters, side="right") - 1

    @cached_property
    def photos(self) -> Floats:
        """[clusters]: how many photos each weighs, wherever clusters are pooled."""
        return np.asarray(np.minimum(distinct_photos(self.clusters), ENOUGH_PHOTOS))

    @cached_property
    def expected_cosines(self) -> Floats:
        """[clusters]: of a new photo's class token to its own cluster's mean."""
        return expected_cosines(self.clusters)

    @cached_property
    def twins(self) -> MirrorTwins:
        """Which classes are each other's mirror image."""
        return MirrorTwins(self.statistics)

    def best_cluster(self, scores: Floats) -> Floats:
        """Turn [..., clusters] scores into [..., classes], by taking each class's best."""
        best: Floats = np.maximum.reduceat(scores, self._first_clusters, axis=-1)
        return best

    @cached_property
    def _first_clusters(self) -> Integers:
        return np.arange(len(self.owner)) if self._clusters is None else first_clusters(self._clusters)

    @property
    def experts(self) -> int:
        """How many of the features' experts are tasks' own. A universal adapter comes after them.

        Where no task has an expert, there is one that changes nothing.
        """
        return max(1, int(self.owner.max()) + 1)

    @property
    def prototypes(self) -> Floats:
        """[classes, width]: each class's mean feature under its own task's expert."""
        return self.statistics.expert.means

    @property
    def frozen_prototypes(self) -> Floats:
        """[classes, width]: each class's mean frozen class token."""
        return self.statistics.class_token.means
