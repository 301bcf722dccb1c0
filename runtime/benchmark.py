"""Timing a decoded frame's way to its label."""

from __future__ import annotations

import re
import resource
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mote_edge.runtime.arrays import Floats, Picture
from mote_edge.runtime.pipeline import Pipeline
from mote_edge.runtime.progress import progress

_WARM_UP_FRAMES = 3
_STAGES = ("resize", "engine", "fusion")


@dataclass(frozen=True)
class Timing:
    bundle: str
    path: str
    backend: str
    precision: str
    experts: int
    expert_kind: str
    threads: int
    frames: int
    latency_ms: dict[str, float]
    stages_ms: dict[str, float]
    """Each stage's median."""
    fps: float
    peak_memory_mb: float
    """Of the whole process, so of all bundles that were timed together."""


def benchmark(pipelines: Sequence[Pipeline], frames: int) -> list[Timing]:
    """Time a 1280 x 720 frame. The pipelines take turns, so that their ratios survive a noisy machine."""
    picture = np.random.default_rng(0).integers(256, size=(720, 1280, 3), dtype=np.uint8)
    times = np.empty((len(pipelines), _WARM_UP_FRAMES + frames, len(_STAGES)))
    with progress("timing", times.shape[1]) as advance:
        for turn in range(times.shape[1]):
            times[:, turn] = [_time_stages(pipeline, picture) for pipeline in pipelines]
            advance(1)
    return [
        _summarise(pipeline, each[_WARM_UP_FRAMES:]) for pipeline, each in zip(pipelines, times, strict=True)
    ]


def peak_memory_mb() -> float:
    if sys.platform == "linux":  # where getrusage would count the parent's memory before exec
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _time_stages(pipeline: Pipeline, picture: Picture) -> list[float]:
    start = time.perf_counter()
    pixels = pipeline.resize([picture])
    resized = time.perf_counter()
    features = pipeline.runner.run(pixels)
    ran = time.perf_counter()
    pipeline.decide(features)
    return [1000 * seconds for seconds in (resized - start, ran - resized, time.perf_counter() - ran)]


def _summarise(pipeline: Pipeline, times: Floats) -> Timing:
    bundle, totals = pipeline.bundle, times.sum(axis=1)
    points = {"min": 0, "median": 50, "p90": 90, "p99": 99}
    return Timing(
        bundle=bundle.id,
        path=str(bundle.folder),
        backend=pipeline.backend,
        precision=bundle.precision,
        experts=len(bundle.tasks),
        expert_kind=bundle.expert_kind,
        threads=pipeline.threads,
        frames=len(totals),
        latency_ms={name: round(float(np.percentile(totals, point)), 3) for name, point in points.items()},
        stages_ms=dict(zip(_STAGES, np.median(times, axis=0).round(3).tolist(), strict=True)),
        fps=round(1000 / float(totals.mean()), 2),
        peak_memory_mb=round(peak_memory_mb(), 1),
    )
