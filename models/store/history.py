"""A model's changes, each with just enough to take it back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from mote_edge.runtime.classes.catalogue import Task, Tasks, classes_of, ids_of, only, overlay, without
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.system.wording import some

MOST_HASHES = 250_000
"""The most photos whose hashes a model's history keeps."""


@dataclass(frozen=True)
class Change:
    action: Literal["add", "extend", "remove", "rename"]
    tasks: Tasks
    """Only the classes that it touched: as they were added, or as they were before any other change."""
    new_name: str | None = None
    photos: Mapping[str, str] = field(default_factory=dict)
    """By class id: short hashes of the photos that it learned, with spaces between, so none counts twice."""

    @classmethod
    def from_json(cls, entry: Json) -> Change:
        tasks = tuple(map(Task.from_json, entry["tasks"]))
        return cls(entry["action"], tasks, entry["new_name"], entry["photos"])

    def only(self, class_ids: Sequence[int]) -> Change:
        tasks = only(self.tasks, class_ids)
        photos = {key: self.photos[key] for key in map(str, ids_of(tasks)) if key in self.photos}
        return replace(self, tasks=tasks, photos=photos)

    @property
    def names(self) -> list[str]:
        return [known.name for known, _ in classes_of(self.tasks)]

    def __str__(self) -> str:
        task = f" {self.tasks[0].name}:" if self.action == "add" else ""
        return f"{self.action}{task} {some(self.names)}" + (f" to {self.new_name}" if self.new_name else "")

    def undone(self, tasks: Tasks) -> Tasks:
        """Give the tasks as they were before this change, which must be their last."""
        return without(tasks, ids_of(self.tasks)) if self.action == "add" else overlay(tasks, self.tasks)


def photos_learned(history: Sequence[Change], class_id: int) -> set[str]:
    """Give the hashes that are remembered of a class's photos."""
    return {each for change in history for each in change.photos.get(str(class_id), "").split()}


def bounded(history: Sequence[Change]) -> tuple[Change, ...]:
    """Keep the hashes of the newest `MOST_HASHES` photos."""
    room, newest_first = MOST_HASHES, []
    for change in reversed(history):
        photos = {}
        for key, hashes in change.photos.items():
            if kept := hashes.split()[:room]:
                photos[key], room = " ".join(kept), room - len(kept)
        newest_first.append(replace(change, photos=photos))
    return tuple(reversed(newest_first))
