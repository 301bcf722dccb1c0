"""The tasks and classes that a model or a bundle knows."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Integers, Json

MOST_CLASSES = 50_000
FIRST_LOCAL_ID = 2**30
"""Classes that are taught on a device get ids from here up. A model counts its own from 0."""
CLASSES_A_FILE = 4
"""Classes share a file by their ids, so that a change to one replaces one small file."""


@dataclass(frozen=True)
class KnownClass:
    id: int
    """Never changes, and is never given to another class. The name is only a label."""
    name: str
    background: bool = False
    """It stands for "nothing here": the empty belt, a hand."""
    former_names: tuple[str, ...] = ()
    """What it was called before `train rename`, oldest first."""
    lessons: tuple[str, ...] = ()
    """The ids of the lessons, taught on devices, that `train merge` has folded into its statistics."""
    heads: Mapping[str, str] = field(default_factory=dict, hash=False)
    """By a head's name, such as "find": the file of what that head keeps of the class."""

    @classmethod
    def from_json(cls, entry: Json) -> KnownClass:
        return cls(
            entry["id"],
            entry["name"],
            entry["background"],
            tuple(entry["former_names"]),
            tuple(entry["lessons"]),
            dict(entry["heads"]),
        )


@dataclass(frozen=True)
class Task:
    id: int
    name: str
    classes: tuple[KnownClass, ...]
    adapter: str | None
    """The name of the adapter's file in a model; its SHA-256 in a bundle. None if the task has no expert."""
    statistics: tuple[str, ...]
    """For each class, the file that holds its rows."""
    shared_adapter: str | None = None
    """In a model, the file of the shared adapter that it was learned on. All present tasks name the same."""

    @classmethod
    def from_json(cls, entry: Json) -> Task:
        classes = tuple(map(KnownClass.from_json, entry["classes"]))
        files = tuple(file for _, file in zip(classes, entry["statistics"], strict=True))
        return cls(entry["id"], entry["name"], classes, entry["adapter"], files, entry["shared_adapter"])


Tasks = tuple[Task, ...]
"""Tasks and their classes are in the order of their ids."""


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


def ids_of(tasks: Sequence[Task]) -> list[int]:
    return [known.id for known, _ in classes_of(tasks)]


def head_files(tasks: Sequence[Task]) -> list[str]:
    return [file for known, _ in classes_of(tasks) for file in known.heads.values()]


def with_head_files(task: Task, head: str, files: Mapping[int, str]) -> Task:
    """Give some of a task's classes, by id, a new file for one head."""
    classes = (
        replace(known, heads={**known.heads, head: files[known.id]}) if known.id in files else known
        for known in task.classes
    )
    return replace(task, classes=tuple(classes))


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


def columns_by_name(classes: Sequence[KnownClass]) -> dict[str, int]:
    """Find classes by their names, and by former names that no class has now."""
    former = {name: column for column, known in enumerate(classes) for name in known.former_names}
    return former | {known.name: column for column, known in enumerate(classes)}


def did_you_mean(name: str, known: Sequence[str]) -> str | None:
    folded = {each.casefold(): each for each in known}
    near = difflib.get_close_matches(name.casefold(), folded, 1)
    return f'Did you mean "{folded[near[0]]}"?' if near else None


def check_class_count(classes: int) -> None:
    if classes > MOST_CLASSES:
        raise MoteError(
            f"that would be {classes:,} classes, and the limit is {MOST_CLASSES:,}. Remove some, or "
            "split them between two models."
        )
