"""Timing a frame's way to its label."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from mote_edge.bench.start_up import measure_start_up, peak_memory_mb
from mote_edge.bench.turns import in_turns
from mote_edge.runtime.classes.catalogue import with_experts
from mote_edge.runtime.data.images import as_jpeg, read_image
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.encoder.backends.runner import GpuTimed
from mote_edge.runtime.system.types import Picture

_T = TypeVar("_T")
_WARM_UP_FRAMES = 3
_POINTS = {"min": 0, "median": 50, "p90": 90, "p99": 99}
_MOST_EXTRA_TURNS = 10
"""Decoding, the GPU's stages and each batch size are timed at most this often."""


@dataclass(frozen=True)
class Timing:
    """The fields of `mote-edge bench --json`."""

    bundle: str
    path: str
    backend: str
    precision: str
    experts: int
    expert_kind: str
    tasks: int
    classes: int
    size: int
    threads: int
    frames: int
    latency_ms: dict[str, float]
    """From a decoded frame to its label."""
    stages_ms: dict[str, float]
    """Each stage's median. Decoding comes before the latency."""
    stage_shares: dict[str, float]
    """The shares of the frames that ended at the small pass, at the full one, and at an expert."""
    mean_ms_by_stage: dict[str, float]
    """The mean latency of those frames."""
    fps: float
    fps_by_batch: dict[int, float]
    start_up_ms: float | None
    start_up_memory_mb: float | None
    """The peak of a process with this bundle alone."""
    peak_memory_mb: float
    """Of the whole process, so of all bundles that were timed together."""


class FrameTime(NamedTuple):
    """In milliseconds."""

    resize: float
    engine: float
    fusion: float
    last_stage: str

    @property
    def total(self) -> float:
        return self.resize + self.engine + self.fusion


def benchmark(
    pipelines: Sequence[Pipeline], frames: int, batches: Sequence[int], photos: Sequence[Path] = ()
) -> list[Timing]:
    """Time `photos`, the same for each pipeline, or else a drawn frame that takes every stage."""
    picture, extra = read_image(photos[0]) if photos else camera_frame(), min(frames, _MOST_EXTRA_TURNS)
    batches = sorted(set(batches))

    def all_in_turns(title: str, batch: int, turns: int, warm_up: int) -> list[list[FrameTime]]:
        def job(pipeline: Pipeline) -> Callable[[], FrameTime]:
            pictures = map(read_image, itertools.cycle(photos)) if photos else itertools.repeat(picture)
            return lambda: time_frames(pipeline, list(itertools.islice(pictures, batch)), worst=not photos)

        jobs = list(map(job, pipelines))
        return [each[warm_up:] for each in in_turns(title, jobs, [warm_up + turns] * len(jobs))]

    single = all_in_turns("timing", 1, frames, _WARM_UP_FRAMES)
    by_batch = {
        batch: single if batch == 1 else all_in_turns(f"batches of {batch}", batch, -(-extra // batch), 1)
        for batch in batches
    }
    decoding = partial(cv2.imdecode, np.frombuffer(as_jpeg(picture), np.uint8), cv2.IMREAD_COLOR)
    decode = float(np.median([timed(decoding)[1] for _ in range(extra)]))
    timings = []
    for place, pipeline in enumerate(pipelines):
        resize, engine, fusion = np.median([each[:3] for each in single[place]], axis=0).tolist()
        on_device = _device_stages(pipeline, picture, extra) or {"upload": 0.0, "engine": engine}
        stages = {"decode": decode, "resize": resize, **on_device, "fusion": fusion}
        rates = {batch: _rate(times[place], batch) for batch, times in by_batch.items()}
        timings.append(_summarise(pipeline, single[place], stages, rates))
    return timings


def camera_frame() -> Picture:
    """Draw a 1280 x 720 frame of soft shapes and grain, which decodes about as fast as a real one."""
    random = np.random.default_rng(0)
    shapes = cv2.resize(random.uniform(0, 255, (9, 16, 3)).astype(np.float32), (1280, 720))
    return np.asarray(
        np.clip(shapes + 3 * random.standard_normal(shapes.shape, np.float32), 0, 255), np.uint8
    )


def timed(job: Callable[[], _T]) -> tuple[_T, float]:
    """Give a job's result, and its milliseconds."""
    start = time.perf_counter()
    return job(), 1000 * (time.perf_counter() - start)


def time_frames(pipeline: Pipeline, pictures: Sequence[Picture], *, worst: bool = True) -> FrameTime:
    encoder = pipeline.encoder
    before = np.array([encoder.resizing_s, encoder.busy_s])
    answers, total = timed(lambda: pipeline.stages.answers(pictures, worst=worst))
    resize, engine = (1000 * ([encoder.resizing_s, encoder.busy_s] - before)).tolist()
    return FrameTime(resize, engine, total - resize - engine, answers[0].stage)


def percentiles(milliseconds: Sequence[float]) -> dict[str, float]:
    points = {name: np.percentile(milliseconds, point) for name, point in _POINTS.items()}
    return {name: round(float(value), 3) for name, value in {**points, "mean": np.mean(milliseconds)}.items()}


def _device_stages(pipeline: Pipeline, picture: Picture, turns: int) -> dict[str, float] | None:
    if not isinstance(pipeline.runner, GpuTimed):
        return None
    times = [pipeline.runner.time_stages(pipeline.resize([picture])) for _ in range(turns)]
    return {stage: float(np.median([each[stage] for each in times])) for stage in times[0]}


def _rate(times: Sequence[FrameTime], batch: int) -> float:
    return round(1000 * batch * len(times) / sum(each.total for each in times), 2)


def _summarise(
    pipeline: Pipeline, times: Sequence[FrameTime], stages: dict[str, float], rates: dict[int, float]
) -> Timing:
    bundle, start_up = pipeline.bundle, measure_start_up(pipeline)
    taken = Counter(each.last_stage for each in times)
    return Timing(
        bundle=bundle.id,
        path=str(bundle.folder),
        backend=pipeline.backend,
        precision=pipeline.runner.precision,
        experts=len(with_experts(bundle.tasks)),
        expert_kind=bundle.expert_kind,
        tasks=len(bundle.tasks),
        classes=len(pipeline.classes),
        size=bundle.preprocessing.size,
        threads=pipeline.threads,
        frames=len(times),
        latency_ms=percentiles([each.total for each in times]),
        stages_ms={stage: round(value, 3) for stage, value in stages.items()},
        stage_shares={stage: round(taken[stage] / len(times), 4) for stage in ("small", "full", "expert")},
        mean_ms_by_stage={
            stage: round(sum(each.total for each in times if each.last_stage == stage) / frames, 3)
            for stage, frames in taken.items()
        },
        fps=_rate(times, 1),
        fps_by_batch=rates,
        start_up_ms=start_up.milliseconds if start_up else None,
        start_up_memory_mb=start_up.memory_mb if start_up else None,
        peak_memory_mb=round(peak_memory_mb(), 1),
    )
