"""A model's changes, each with just enough to take it back."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mote_edge.runtime.classes.catalogue import KnownClass, Task, classes_of
from mote_edge.runtime.store.manifest import Json
from mote_edge.runtime.system.wording import some

Tasks = tuple[Task, ...]
"""In a model, tasks and classes are in the order of their ids, and `statistics` names each class's file."""


@dataclass(frozen=True)
class Change:
    action: Literal["add", "extend", "remove", "rename"]
    tasks: Tasks
    """Only the classes that it touched: as they were added, or as they were before any other change."""
    new_name: str | None = None

    @classmethod
    def from_json(cls, entry: Json) -> Change:
        return cls(entry["action"], tuple(map(Task.from_json, entry["tasks"])), entry["new_name"])

    @property
    def names(self) -> list[str]:
        return [known.name for known, _ in classes_of(self.tasks)]

    def __str__(self) -> str:
        task = f" {self.tasks[0].name}:" if self.action == "add" else ""
        return f"{self.action}{task} {some(self.names)}" + (f" to {self.new_name}" if self.new_name else "")

    def undone(self, tasks: Tasks) -> Tasks:
        """Give the tasks as they were before this change, which must be their last."""
        return without(tasks, ids_of(self.tasks)) if self.action == "add" else overlay(tasks, self.tasks)


def ids_of(tasks: Sequence[Task]) -> list[int]:
    return [known.id for known, _ in classes_of(tasks)]


def class_files(task: Task) -> list[tuple[KnownClass, str]]:
    return list(zip(task.classes, task.statistics, strict=True))


def only(tasks: Tasks, class_ids: Collection[int]) -> Tasks:
    """Keep some classes. A task, and so its expert, goes with its last."""
    wanted = set(class_ids)
    kept = ((task, [pair for pair in class_files(task) if pair[0].id in wanted]) for task in tasks)
    return tuple(_with_classes(task, pairs) for task, pairs in kept if pairs)


def without(tasks: Tasks, class_ids: Collection[int]) -> Tasks:
    return only(tasks, set(ids_of(tasks)) - set(class_ids))


def overlay(tasks: Tasks, parts: Tasks) -> Tasks:
    """Put the classes of `parts` in their places, over any that have their ids."""
    merged = {task.id: task for task in tasks}
    for part in parts:
        pairs = {pair[0].id: pair for task in (merged.get(part.id, part), part) for pair in class_files(task)}
        merged[part.id] = _with_classes(part, [pairs[class_id] for class_id in sorted(pairs)])
    return tuple(merged[task_id] for task_id in sorted(merged))


def _with_classes(task: Task, pairs: Sequence[tuple[KnownClass, str]]) -> Task:
    classes, files = zip(*pairs, strict=True)
    return replace(task, classes=classes, statistics=files)
