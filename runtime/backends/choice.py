"""Choosing a backend, and starting it."""

from __future__ import annotations

import os

from mote_edge.runtime.backends.runner import Runner, RunnerOptions
from mote_edge.runtime.bundle.format import Bundle
from mote_edge.runtime.errors import MoteError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_runner(bundle: Bundle, backend: str, options: RunnerOptions) -> tuple[str, Runner]:
    from mote_edge.runtime.backends.onnx_runtime import OnnxRuntimeRunner

    if backend not in ("auto", "onnxruntime"):
        raise MoteError(f'there is no backend "{backend}". Choose auto or onnxruntime.')
    return "onnxruntime", OnnxRuntimeRunner(bundle, options)
