"""A bundle's engine: from the cache if an intact one is there, and otherwise built, checked and cached."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

from mote_edge.runtime.encoder.backends.cache import ENGINE, TIMING, VARIABLE, EngineCache, engine_key, key_of
from mote_edge.runtime.encoder.backends.runner import BackendError, RunnerOptions
from mote_edge.runtime.encoder.backends.self_test import SelfTestError, checked
from mote_edge.runtime.encoder.backends.tensorrt.builder import build_engine
from mote_edge.runtime.encoder.backends.tensorrt.cuda import Cuda
from mote_edge.runtime.encoder.backends.tensorrt.library import TensorRt, load_tensorrt
from mote_edge.runtime.encoder.backends.tensorrt.runner import TensorRtRunner
from mote_edge.runtime.encoder.graph import BundleGraph

log = logging.getLogger(__name__)


def require() -> str:
    """Give TensorRT's version and the GPU, if both are here."""
    return _describe(load_tensorrt(), Cuda())


def open_tensorrt(bundle: BundleGraph, options: RunnerOptions) -> TensorRtRunner:
    return _open(bundle, options)[0]


def cache_engine(bundle: BundleGraph, options: RunnerOptions) -> Path:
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


@dataclass(frozen=True)
class _Build:
    """A way to build the engine."""

    options: RunnerOptions
    in_fp32: bool = False
    compromise: str = ""


def _builds(bundle: BundleGraph, options: RunnerOptions) -> list[_Build]:
    """List them from the fastest to the safest. TensorRT 10.3 is known to miscompile some ViTs."""
    builds, single = [_Build(options)], replace(options, max_batch=1)
    if options != single:
        builds.append(_Build(single, compromise="for a fixed batch of one image"))
    if bundle.precision == "fp16":
        builds.append(_Build(single, in_fp32=True, compromise="in fp32, for a fixed batch of one image"))
    return builds


def _open(bundle: BundleGraph, options: RunnerOptions) -> tuple[TensorRtRunner, Path | None]:
    trt, cuda, cache = load_tensorrt(), Cuda(), EngineCache()
    builder, builds = _describe(trt, cuda), _builds(bundle, options)

    def key(build: _Build) -> str:
        return engine_key(bundle, options, f"{builder} {build.compromise}".strip())

    def start(engine: bytes, build: _Build, what: str) -> TensorRtRunner:
        return checked(TensorRtRunner(trt, cuda, engine, bundle, build.options), bundle, what)

    # The timings that chose a refused engine's kernels would choose them again.
    earlier = cache.load(key_of(builder), TIMING)
    for build in builds:
        if cached := cache.load(key(build), ENGINE):
            try:
                runner = start(cached[1], build, "the cached engine")
            except BackendError as error:
                log.warning("building the engine again, as the cached one was refused: %s", error)
                earlier = None
                continue
            if build.compromise:
                log.warning("the engine was built %s, as a faster one failed its self-test", build.compromise)
            return runner, cached[0]
    log.info("building the engine with %s; this can take minutes, once", builder)
    began = time.monotonic()
    while True:
        build = builds.pop(0)
        engine, timings = build_engine(
            trt, bundle, build.options, earlier[1] if earlier else b"", in_fp32=build.in_fp32
        )
        try:
            runner = start(engine, build, "the new engine")
            break
        except SelfTestError as error:
            if not builds:
                raise
            log.warning("%s, so it is built again %s", error.finding, builds[0].compromise)
            earlier = None
    log.info("built and checked the engine in %.0f s", time.monotonic() - began)
    try:
        cache.store(key_of(builder), TIMING, timings)
        return runner, cache.store(key(build), ENGINE, engine)
    except OSError as error:
        log.warning(
            "cannot save the engine in %s (%s): each start will build it again", cache.folder, error.strerror
        )
        return runner, None
