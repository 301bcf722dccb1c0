"""All that a decision rule may know of the classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mote_edge.runtime.arrays import Floats, Integers
from mote_edge.runtime.bundle.catalogue import Task, expert_of_class
from mote_edge.runtime.decisions.statistics import Statistics


@dataclass(frozen=True)
class Knowledge:
    """Classes are in the order of the scores' columns."""

    statistics: Statistics
    owner: Integers
    """[classes]: each class's place on the expert axis, or -1 if its task has no expert."""
    head: Floats | None = None
    """[classes, width]: TUNA's aligned cosine head, if the recipe keeps one."""

    @classmethod
    def of(cls, tasks: Sequence[Task], statistics: Statistics, head: Floats | None = None) -> Knowledge:
        return cls(statistics, expert_of_class(tasks), head)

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
