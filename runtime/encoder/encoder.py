"""The passes that label a picture, all on one backend."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.data.resizing import scaled_down
from mote_edge.runtime.encoder.backends.choice import open_runner
from mote_edge.runtime.encoder.backends.runner import BackendError, Runner, RunnerOptions
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.system.types import Arrays, Floats, Integers, Picture, Pixels

log = logging.getLogger(__name__)


class Encoder:
    """For any thread."""

    def __init__(self, bundle: BundleGraph, backend: str, options: RunnerOptions) -> None:
        self._running = threading.Lock()
        self.busy_s = 0.0
        """The time spent in the engines so far."""
        self._others: dict[str, tuple[Runner, Preprocessing]] = {}
        with ExitStack() as stack:
            self.backend, self.main = open_runner(bundle, backend, options)
            stack.enter_context(closing(self.main))
            for name in sorted({"small", "experts"} & set(bundle.passes)):
                graph = bundle.for_pass(name)
                try:
                    runner = stack.enter_context(closing(open_runner(graph, self.backend, options)[1]))
                    self._others[name] = runner, graph.preprocessing
                except BackendError as error:
                    if name != "small":
                        raise
                    log.warning(
                        "every picture takes the full pass, as the small one did not start: %s", error
                    )
            self._opened = stack.pop_all()

    @property
    def has_small(self) -> bool:
        return "small" in self._others

    def full(self, pixels: Pixels) -> Arrays:
        return self._run(self.main, pixels)

    def small(self, pixels: Pixels) -> Floats:
        """It takes the full pass's pixels."""
        runner, preprocessing = self._others["small"]
        return self._run(runner, scaled_down(pixels, preprocessing.size))["small"]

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
