"""Finding which of two CPU backends is the faster here. It differs from one processor to the next."""

import math
import time
from contextlib import suppress

from mote_edge.runtime.encoder.backends.cache import WINNER, EngineCache, key_of
from mote_edge.runtime.encoder.backends.runner import Runner, RunnerOptions
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.system.hardware import processor

WORTH_A_RACE_S = 0.005
"""A pass that is quicker than this keeps the usual backend, untimed."""
CLEAR_LEAD = 0.95
"""The share of the usual backend's time that another must get under."""

_TURNS = 4


def best_times(bundle: BundleGraph, *runners: Runner) -> list[float]:
    """Give each runner's least seconds for one picture, as they take turns."""
    pixels, best = bundle.arrays(bundle.probe_files[0])["pixels"][:1], [math.inf] * len(runners)
    for _ in range(_TURNS):
        for place, runner in enumerate(runners):
            start = time.perf_counter()
            runner.run(pixels)
            best[place] = min(best[place], time.perf_counter() - start)
    return best


class Result:
    """The winner for a backbone on this machine, kept in the cache. New tasks do not change it."""

    def __init__(self, bundle: BundleGraph, options: RunnerOptions, versions: str) -> None:
        graph = f"{bundle.weights_file} {bundle.expert_kind}"
        self._key = key_of(f"{graph} {options.threads} {processor()} {versions}")

    def recall(self) -> str | None:
        found = EngineCache().load(self._key, WINNER)
        return found[1].decode() if found else None

    def keep(self, winner: str) -> None:
        with suppress(OSError):  # then the next start races again
            EngineCache().store(self._key, WINNER, winner.encode())
