"""A bundle's engine: from the cache if an intact one is there, and otherwise built, checked and cached."""

import logging
import time
from pathlib import Path

from mote_edge.runtime.backends.cache import ENGINE, TIMING, VARIABLE, EngineCache, engine_key, key_of
from mote_edge.runtime.backends.runner import BackendError, RunnerOptions
from mote_edge.runtime.backends.self_test import checked
from mote_edge.runtime.backends.tensorrt.builder import build_engine
from mote_edge.runtime.backends.tensorrt.cuda import Cuda
from mote_edge.runtime.backends.tensorrt.library import TensorRt, load_tensorrt
from mote_edge.runtime.backends.tensorrt.runner import TensorRtRunner
from mote_edge.runtime.store.bundle import Bundle

log = logging.getLogger(__name__)


def require() -> str:
    """Give TensorRT's version and the GPU, if both are here."""
    return _describe(load_tensorrt(), Cuda())


def open_tensorrt(bundle: Bundle, options: RunnerOptions) -> TensorRtRunner:
    return _open(bundle, options)[0]


def cache_engine(bundle: Bundle, options: RunnerOptions) -> Path:
    """Make sure that the cache holds an engine that passes the self-test, and give its file."""
    runner, path = _open(bundle, options)
    runner.close()
    if path is None:
        raise BackendError(
            f"the engine could not be saved. Set {VARIABLE} to a folder that you can write to."
        )
    return path


def _describe(trt: TensorRt, cuda: Cuda) -> str:
    return f"TensorRT {trt.version} on {cuda.gpu()}"


def _open(bundle: Bundle, options: RunnerOptions) -> tuple[TensorRtRunner, Path | None]:
    trt, cuda, cache = load_tensorrt(), Cuda(), EngineCache()
    builder = _describe(trt, cuda)
    key, timing_key = engine_key(bundle, options, builder), key_of(builder)

    def start(engine: bytes, what: str) -> TensorRtRunner:
        return checked(TensorRtRunner(trt, cuda, engine, bundle, options), bundle, what)

    if cached := cache.load(key, ENGINE):
        try:
            return start(cached[1], "the cached engine"), cached[0]
        except BackendError as error:
            log.warning("building the engine again, as the cached one was refused: %s", error)
    log.info("building the engine with %s; this can take minutes, once", builder)
    began = time.monotonic()
    # The timings that chose a refused engine's kernels would choose them again.
    earlier = None if cached else cache.load(timing_key, TIMING)
    engine, timings = build_engine(trt, bundle, options, earlier[1] if earlier else b"")
    runner = start(engine, "the new engine")
    log.info("built and checked the engine in %.0f s", time.monotonic() - began)
    try:
        cache.store(timing_key, TIMING, timings)
        return runner, cache.store(key, ENGINE, engine)
    except OSError as error:
        log.warning(
            "cannot save the engine in %s (%s): each start will build it again", cache.folder, error.strerror
        )
        return runner, None
