"""A bundle's passes at work, all on one backend. Teaching and answering use the same."""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.encoder.backends.choice import open_runner
from mote_edge.runtime.encoder.backends.runner import BackendError, Runner, RunnerOptions
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Floats, Integers, Picture, Pixels

log = logging.getLogger(__name__)


class Encoder:
    """For any thread."""

    def __init__(self, bundle: BundleGraph, backend: str, options: RunnerOptions) -> None:
        self._running = threading.Lock()
        self.busy_s = 0.0
        """The time spent in the engines so far."""
        self.resizing_s, self._preprocessing = 0.0, bundle.preprocessing
        self._options, self._starting, self._opened = options, threading.Lock(), ExitStack()
        self._others: dict[str, tuple[Runner, Preprocessing]] = {}
        self.backend, self.main = open_runner(bundle, backend, options)
        with ExitStack() as on_failure:
            self._opened.callback(self.main.close)
            on_failure.callback(self.close)
            self.start(bundle, {"experts"} & set(bundle.passes))
            try:
                self.start(bundle, {"small"} & set(bundle.passes))
            except BackendError as error:
                log.warning("every picture takes the full pass, as the small one did not start: %s", error)
            on_failure.pop_all()

    def start(self, bundle: BundleGraph, names: Iterable[str]) -> None:
        """Start some of a bundle's other passes, unless they are running."""
        with self._starting:
            for name in (name for name in names if name not in self._others):
                graph = bundle.for_pass(name)
                runner = open_runner(graph, self.backend, self._options)[1]
                self._opened.callback(runner.close)
                self._others[name] = runner, graph.preprocessing

    def each(self, name: str, pixels: Pixels) -> Arrays:
        """Run a pass a picture at a time, so that a stream's frames need not wait for all of them."""
        return join_arrays([self._run(self._others[name][0], image[None]) for image in pixels])

    @property
    def has_small(self) -> bool:
        return "small" in self._others

    def full(self, pixels: Pixels) -> Arrays:
        return self._run(self.main, pixels)

    def resized(self, picture: Picture, preprocessing: Preprocessing | None = None) -> Pixels:
        """Give the full pass's pixels, or another's."""
        start = time.perf_counter()
        pixels = (preprocessing or self._preprocessing)(picture, quick=preprocessing is not None)
        self.resizing_s += time.perf_counter() - start
        return pixels

    def small(self, pictures: Sequence[Picture]) -> Floats:
        runner, preprocessing = self._others["small"]
        return self._run(runner, np.stack([self.resized(each, preprocessing) for each in pictures]))["small"]

    def experts(self, pictures: Sequence[Picture], experts: Integers) -> Floats:
        """Give [images, width]: each whole picture under the expert that comes with it."""
        runner, preprocessing = self._others["experts"]
        pixels = np.stack(list(map(replace(preprocessing, framing="whole"), pictures)))
        return np.asarray(self._run(runner, pixels, experts)["experts"][:, 0])

    def _run(self, runner: Runner, pixels: Pixels, *experts: Integers) -> Arrays:
        with self._running:
            start = time.perf_counter()
            outputs = runner.run(pixels, *experts)
            self.busy_s += time.perf_counter() - start
        return outputs

    def close(self) -> None:
        with self._running:
            self._opened.close()
