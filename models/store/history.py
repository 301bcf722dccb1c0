"""A model's changes, each with just enough to take it back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from mote_edge.runtime.classes.catalogue import Task, Tasks, classes_of, ids_of, overlay, without
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.system.wording import some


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
