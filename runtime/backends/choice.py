"""Choosing a backend, and starting it. Every runner that comes from here has passed the self-test."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from mote_edge.runtime.backends import onnx_runtime, tensorrt_engine
from mote_edge.runtime.backends.runner import BackendError, Runner, RunnerOptions, UnavailableError
from mote_edge.runtime.bundle.format import Bundle
from mote_edge.runtime.errors import MoteError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backend:
    name: str
    gpu: bool
    require: Callable[[], object]
    """Raises `UnavailableError` where the machine lacks what it needs."""
    open: Callable[[Bundle, RunnerOptions], Runner]

    def check(self, bundle: Bundle) -> None:
        if self.gpu and bundle.precision == "int8":
            fix = "For a GPU, export it with `mote-edge export build --precision fp16`."
            raise UnavailableError("the bundle is int8, which is for CPUs", fix)
        self.require()


TENSORRT = Backend("tensorrt", True, tensorrt_engine.require, tensorrt_engine.open_tensorrt)
BACKENDS = {
    backend.name: backend
    for backend in (
        TENSORRT,
        Backend(
            "onnxruntime-tensorrt",
            True,
            partial(onnx_runtime.require, onnx_runtime.TENSORRT),
            onnx_runtime.open_tensorrt,
        ),
        Backend(
            "onnxruntime-cuda", True, partial(onnx_runtime.require, onnx_runtime.CUDA), onnx_runtime.open_cuda
        ),
        Backend("onnxruntime", False, partial(onnx_runtime.require, onnx_runtime.CPU), onnx_runtime.open_cpu),
    )
}
_AUTOMATIC = ("tensorrt", "onnxruntime-cuda", "onnxruntime")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def may_use_gpu(bundle: Bundle, name: str) -> bool:
    """Tell whether `open_runner` would try a GPU, whose engine can take minutes to build."""
    for backend in BACKENDS.values():
        if backend.gpu and backend.name in (_AUTOMATIC if name == "auto" else [name]):
            with suppress(UnavailableError):
                backend.check(bundle)
                return True
    return False


def open_runner(bundle: Bundle, name: str, options: RunnerOptions) -> tuple[str, Runner]:
    """Start the backend that was asked for, and never another. "auto" takes the first that works."""
    if name == "auto":
        return _first_that_works(bundle, options)
    if name not in BACKENDS:
        raise MoteError(f'there is no backend "{name}". Choose auto, {", ".join(BACKENDS)}.')
    try:
        BACKENDS[name].check(bundle)
        return name, BACKENDS[name].open(bundle, options)
    except UnavailableError as error:
        raise BackendError(f"cannot use the backend {name}: {error}") from error


def _first_that_works(bundle: Bundle, options: RunnerOptions) -> tuple[str, Runner]:
    passed_over: dict[str, BackendError] = {}
    for name in _AUTOMATIC:
        try:
            BACKENDS[name].check(bundle)
            runner = BACKENDS[name].open(bundle, options)
        except BackendError as error:
            passed_over[name] = error
            continue
        for other, fault in passed_over.items():
            if not isinstance(fault, UnavailableError):
                log.warning("not using %s: %s", other, fault)
        reasons = (f"{other}: {getattr(fault, 'cause', 'it failed')}" for other, fault in passed_over.items())
        log.info("backend: %s (%s)", name, "; ".join(reasons) or "the first choice")
        return name, runner
    raise BackendError(
        "no backend can run the bundle."
        + "".join(f"\n  {name}: {fault}" for name, fault in passed_over.items())
    )
