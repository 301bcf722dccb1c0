"""Finding with one state of the classes, and choosing what this device answers of each thing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any, TypeVar

from mote_edge.runtime.classes.catalogue import Tasks, classes_of
from mote_edge.runtime.heads.find.finder import Finder, ObjectClass
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.heads.find.passes import Passes
from mote_edge.runtime.heads.find.summaries import ObjectArrays
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.system.blas import ONE_BLAS_THREAD
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Picture

NOTHING_TO_FIND = (
    "no class has been taught to be found. Teach from a folder with boxes, or with `mote-edge teach --find`."
)
_Named = TypeVar("_Named", bound=Any)
_UNKNOWN: dict[str, Any] = {"label": None, "state": "unknown", "class_id": None, "task": None}


class Finding:
    """With no class that can be found, `finder` is None."""

    def __init__(
        self, classes: Mapping[int, ObjectArrays], tasks: Tasks, passes: Passes, choices: Choices
    ) -> None:
        """`classes` are by id."""
        every = [known for known, _ in classes_of(tasks)]
        known = [
            ObjectClass(each.id, each.name, task.name, classes[each.id].statistics)
            for each, task in classes_of(tasks)
            if each.id in classes
        ]
        self._background = {each.name for each in every if each.background}
        self.labels = {each.name for each in known} - self._background
        self._in_range = {each.name for each in compress(every, choices.in_range(every) if every else ())}
        self.out_of_range = self.labels - self._in_range
        self._threshold = choices.threshold or 0
        taught = max((each.tiles for each in classes.values()), default=1)
        self.tiles = taught if choices.tiles is None else choices.tiles
        try:
            self.finder = Finder(known, passes, self.tiles) if self.labels else None
        except (KeyError, ValueError, IndexError) as error:
            raise MoteError(f"the statistics for finding are damaged ({error!r}). Teach again.") from error

    def find(self, picture: Picture) -> Objects:
        if self.finder is None:
            raise MoteError(NOTHING_TO_FIND)
        with ONE_BLAS_THREAD:
            return Objects(self.chosen(self.finder.find(picture)))

    def chosen(self, things: Iterable[_Named]) -> list[_Named]:
        """Leave out background. What is unsure, or outside the device's range, is unknown."""
        return [
            each
            if each.label in self._in_range and each.confidence >= self._threshold
            else replace(each, **_UNKNOWN)
            for each in things
            if each.label not in self._background
        ]
