"""One thing that is timed."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mote_edge.bench.timing import percentiles, timed


@dataclass
class Entrant:
    name: str
    precision: str
    backend: str
    run: Callable[[], object]
    tasks: int | None = None
    accuracy: float | None = None
    milliseconds: list[float] = field(default_factory=list)
    results: list[object] = field(default_factory=list)

    def take_turn(self) -> None:
        result, milliseconds = timed(self.run)
        self.results.append(result)
        self.milliseconds.append(milliseconds)

    @property
    def median(self) -> float:
        return float(np.median(self.milliseconds))

    @property
    def mean(self) -> float:
        return float(np.mean(self.milliseconds))

    def record(self) -> dict[str, object]:
        described = {key: getattr(self, key) for key in ("name", "precision", "backend", "tasks", "accuracy")}
        return {**described, "frames": len(self.milliseconds), "latency_ms": percentiles(self.milliseconds)}
