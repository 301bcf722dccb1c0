"""A bundle's graphs for objects at work, and what this device chooses to answer of the things found."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from mote_edge.runtime.encoder.backends.choice import open_runner
from mote_edge.runtime.encoder.backends.runner import Runner, RunnerOptions
from mote_edge.runtime.heads.find.finder import Finder, ObjectClass
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.heads.find.passes import Passes
from mote_edge.runtime.heads.label.decider import Decider
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.object_files import ObjectArrays
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.blas import ONE_BLAS_THREAD
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays, Picture, Pixels

NOTHING_TO_FIND = (
    "no class has been taught to be found. Teach from a folder with boxes, or with `mote-edge teach --find`."
)
_Named = TypeVar("_Named", bound=Any)
_UNKNOWN: dict[str, Any] = {"label": None, "state": "unknown", "class_id": None, "task": None}


def object_passes(bundle: Bundle) -> tuple[Bundle, Bundle]:
    if "dense" not in bundle.passes:
        raise MoteError(
            f"the bundle in {bundle.folder} is from an earlier release, and cannot find objects. Export it "
            "again with `mote-edge export build`, or teach another --bundle."
        )
    return bundle.for_pass("dense"), bundle.for_pass("close")


class ObjectRunners:
    """For any thread."""

    def __init__(self, bundle: Bundle, backend: str, threads: int) -> None:
        dense, close = object_passes(bundle)
        self._running, runs = threading.Lock(), []
        with ExitStack() as stack:
            for graph in (dense, close):
                runner = open_runner(graph, backend, RunnerOptions(threads))[1]
                stack.callback(runner.close)
                runs.append(partial(self._run, runner))
            self._opened = stack.pop_all()
        self.passes = Passes(runs[0], dense.preprocessing.size, runs[1], close.preprocessing.size)

    def close(self) -> None:
        with self._running:
            self._opened.close()

    def _run(self, runner: Runner, pixels: Pixels) -> Arrays:
        """One picture at a time: a stream's frames need not wait for teaching, nor int8's scales mix them."""
        outputs = []
        for image in pixels:
            with self._running:
                outputs.append(runner.run(image[None]))
        return join_arrays(outputs)


class Finding:
    """One state of the classes. With none that can be found, `finder` is None."""

    def __init__(
        self,
        classes: Mapping[str, ObjectArrays],
        decider: Decider,
        passes: Passes,
        tiles: int | None,
        threshold: float | None,
    ) -> None:
        known = [
            ObjectClass(each.id, each.name, task.name, classes[each.name].statistics)
            for each, task in decider.classes
            if each.name in classes
        ]
        self._background = {each.name for each, _ in decider.classes if each.background}
        self.labels = {each.name for each in known} - self._background
        self._in_range = {
            pair[0].name for pair, ok in zip(decider.classes, decider.in_range, strict=True) if ok
        }
        self.out_of_range = self.labels - self._in_range
        self._threshold = threshold or 0
        self.tiles = max((each.tiles for each in classes.values()), default=1) if tiles is None else tiles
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
