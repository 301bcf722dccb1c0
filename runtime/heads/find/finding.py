"""Finding with one state of the classes, and the choices of one device."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any, TypeVar

from mote_edge.runtime.classes.catalogue import Tasks, classes_of
from mote_edge.runtime.heads.find.finder import Finder
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.heads.find.naming import Feedback, ObjectClass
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


class Finding:
    """With no class that can be found, `finder` is None."""

    def __init__(
        self,
        classes: Mapping[int, ObjectArrays],
        tasks: Tasks,
        passes: Passes,
        choices: Choices,
        feedback: Feedback,
    ) -> None:
        """`classes` are by id."""
        every = [known for known, _ in classes_of(tasks)]
        known = [
            ObjectClass(each.id, each.name, task.name, classes[each.id].statistics, each.background)
            for each, task in classes_of(tasks)
            if each.id in classes
        ]
        self.labels = {each.name for each in known if not each.background}
        in_range = {each.name for each in compress(every, choices.in_range(every) if every else ())}
        self.out_of_range = self.labels - in_range
        excluded = [each.name for each in known if "views" in each.arrays and each.name not in in_range]
        naming = Choices(threshold=choices.threshold, exclude=excluded)
        taught = max((each.tiles for each in classes.values()), default=1)
        self.tiles = taught if choices.tiles is None else choices.tiles
        try:
            self.finder = Finder(known, passes, self.tiles, naming, feedback) if self.labels else None
        except (KeyError, ValueError, IndexError) as error:
            raise MoteError(f"the statistics for finding are damaged ({error!r}). Teach again.") from error

    def find(self, picture: Picture) -> Objects:
        if self.finder is None:
            raise MoteError(NOTHING_TO_FIND)
        with ONE_BLAS_THREAD:
            return Objects(self.chosen(self.finder.find(picture)))

    def chosen(self, things: Iterable[_Named]) -> list[_Named]:
        """Leave out the things of background classes."""
        return [each for each in things if each.state != "empty"]
