"""What every backend provides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from mote_edge.runtime.arrays import Pixels
from mote_edge.runtime.decisions.features import Features


@dataclass(frozen=True)
class RunnerOptions:
    threads: int
    """For a backend that computes on the CPU."""


class Runner(Protocol):
    def run(self, pixels: Pixels) -> Features:
        """Run the graph on [images, size, size, 3]. The arrays that come back are the caller's to keep."""

    def close(self) -> None:
        """Free what the runner holds. It may be called twice."""
