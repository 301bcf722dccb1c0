"""The tasks and classes that a model or a bundle knows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mote_edge.runtime.store.manifest import Json
from mote_edge.runtime.system.types import Integers


@dataclass(frozen=True)
class KnownClass:
    id: int
    """Never changes, and is never given to another class. The name is only a label."""
    name: str
    background: bool = False
    """It stands for "nothing here": the empty belt, a hand."""
    former_names: tuple[str, ...] = ()
    """What it was called before `train rename`, oldest first."""

    @classmethod
    def from_json(cls, entry: Json) -> KnownClass:
        former = tuple(entry.get("former_names", ()))
        return cls(entry["id"], entry["name"], entry.get("background", False), former)


@dataclass(frozen=True)
class Task:
    id: int
    name: str
    classes: tuple[KnownClass, ...]
    adapter: str | None
    """The name of the adapter's file in a model; its SHA-256 in a bundle. None if the task has no expert."""
    statistics: tuple[str, ...]
    """The files that hold its classes' prototypes and statistics. A model names one for each class."""
    shared_adapter: str | None = None
    """In a model, the file of the shared adapter that it was learned on. All present tasks name the same."""

    @classmethod
    def from_json(cls, entry: Json) -> Task:
        classes = tuple(map(KnownClass.from_json, entry["classes"]))
        statistics, shared = tuple(entry["statistics"]), entry.get("shared_adapter")
        return cls(entry["id"], entry["name"], classes, entry["adapter"], statistics, shared)


def classes_of(tasks: Sequence[Task]) -> list[tuple[KnownClass, Task]]:
    """List every class with its task, in the order of the scores' columns."""
    return [(known, task) for task in tasks for known in task.classes]


def with_experts(tasks: Sequence[Task]) -> list[Task]:
    """List the tasks that have an expert, in the order of the expert axis."""
    return [task for task in tasks if task.adapter is not None]


def expert_of_class(tasks: Sequence[Task]) -> Integers:
    """Give each class's place on the expert axis, or -1 if its task has no expert."""
    places = {task.id: place for place, task in enumerate(with_experts(tasks))}
    return np.array([places.get(task.id, -1) for _, task in classes_of(tasks)])
