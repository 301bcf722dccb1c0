"""Our bundles. Each is timed from a decoded frame to its label."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks.race.entrant import Entrant
from benchmarks.synthetic import make_model

from mote_edge.bench.timing import time_frames
from mote_edge.export.writer import export_bundle
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.encoder.backends.choice import BACKENDS
from mote_edge.runtime.encoder.backends.runner import UnavailableError
from mote_edge.runtime.package.bundle import Bundle

ROUTED, FULL = "routed experts, the slowest frame", "full experts"
CLASSES_A_TASK = 10


def bundle_folder(scratch: Path, name: str, precision: str, tasks: int) -> Path:
    return scratch / f"{name} {precision} {tasks}"


def ours(scratch: Path, frame: np.ndarray, tasks: Sequence[int], threads: int) -> Iterator[Entrant]:
    """Ten routed experts run in every precision and backend; the others only where users would run them."""
    for name, kind in ((ROUTED, "routed"), (FULL, "full")):
        model = make_model(scratch / name, [CLASSES_A_TASK] * max(tasks), kind=kind)
        for count in tasks:
            for precision in ("fp32", "int8", "fp16"):
                usual = (name, count) != (ROUTED, 10)
                if backends := [
                    each for each in _backends(precision) if not usual or _suits(each, precision)
                ]:
                    folder = bundle_folder(scratch, name, precision, count)
                    bundle = export_bundle(model, folder, tasks=count, precision=precision).bundle
                    yield from (_entrant(name, bundle, each, frame, threads, count) for each in backends)


def _entrant(name: str, bundle: Bundle, backend: str, frame: np.ndarray, threads: int, tasks: int) -> Entrant:
    pipeline = Pipeline(bundle, Setup(backend, threads))
    return Entrant(name, bundle.precision, pipeline.backend, partial(time_frames, pipeline, [frame]), tasks)


def _backends(precision: str) -> Iterator[str]:
    for backend in BACKENDS.values():
        with suppress(UnavailableError):
            backend.require()
            if not (backend.gpu and precision == "int8"):
                yield backend.name


def _suits(backend: str, precision: str) -> bool:
    return BACKENDS[backend].gpu or precision == "fp32" or (backend, precision) == ("onnxruntime", "int8")
