"""Building an engine from a bundle's graph, by one strongly typed path for TensorRT 10.3 to 11."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from mote_edge.runtime.encoder.backends.runner import EXPERT_INPUT, BackendError, RunnerOptions
from mote_edge.runtime.encoder.backends.tensorrt.library import TensorRt, holding_interrupts
from mote_edge.runtime.encoder.backends.whole_graph import whole_graph
from mote_edge.runtime.encoder.graph import BundleGraph

log = logging.getLogger(__name__)


def build_engine(
    trt: TensorRt, bundle: BundleGraph, options: RunnerOptions, timings: bytes = b"", *, in_fp32: bool = False
) -> tuple[bytes, bytes]:
    """Give the engine, and `timings` with what this build measured, which shortens the next one."""
    with holding_interrupts() as cancelled:
        return _build(trt, bundle, options, timings, in_fp32, cancelled)


def _build(
    trt: TensorRt,
    bundle: BundleGraph,
    options: RunnerOptions,
    timings: bytes,
    in_fp32: bool,
    cancelled: threading.Event,
) -> tuple[bytes, bytes]:
    api = trt.api
    trt.forget()
    builder = api.Builder(trt.logger)
    # The graph's own types set the precision. This flag's number differs between versions.
    network = builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = api.OnnxParser(network, trt.logger)
    whole = whole_graph(bundle, in_fp32=in_fp32) if in_fp32 or bundle.function else None
    if not (parser.parse(whole) if whole else parser.parse_from_file(str(bundle.graph))):
        faults = "; ".join(str(parser.get_error(index)).strip() for index in range(parser.num_errors))
        fix = "Export the bundle again, with --precision fp16 or fp32."
        if faults:
            raise BackendError(f"TensorRT {trt.version} could not parse {bundle.graph}: {faults}. {fix}")
        raise trt.failure(f"parse {bundle.graph}", fix)
    config = builder.create_builder_config()
    config.clear_flag(api.BuilderFlag.TF32)  # fp32 is for exactness; fp16 is for speed
    config.profiling_verbosity = api.ProfilingVerbosity.DETAILED
    profile, size = builder.create_optimization_profile(), bundle.preprocessing.size
    profile.set_shape(bundle.input_name, *((images, size, size, 3) for images in (1, 1, options.max_batch)))
    if bundle.takes_experts:
        profile.set_shape(EXPERT_INPUT, (1,), (1,), (options.max_batch,))
    if config.add_optimization_profile(profile) < 0:
        raise trt.failure("take the batch profile", "Export the bundle again.")
    timing_cache = config.create_timing_cache(timings)
    if timing_cache is None or not config.set_timing_cache(timing_cache, False):
        timing_cache = config.create_timing_cache(b"")  # the old one is another machine's
        if timing_cache is None or not config.set_timing_cache(timing_cache, False):
            log.debug("building without a timing cache")
    with _monitor(api, cancelled) as monitor:
        config.progress_monitor = monitor
        engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise trt.failure("build the engine", "Free some of the GPU's memory, or try another --precision.")
    measured = None if timing_cache is None else timing_cache.serialize()
    return bytes(engine), b"" if measured is None else bytes(measured)


@contextmanager
def _monitor(api: Any, cancelled: threading.Event) -> Iterator[Any]:
    """Show the outer phases of a build, and stop it once it is cancelled."""
    bars: dict[str, tqdm[Any]] = {}
    depths: dict[str | None, int] = {}

    class Monitor(api.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            depth = depths[phase_name] = depths.get(parent_phase, -1) + 1
            if depth < 3 and sys.stderr.isatty():
                bars[phase_name] = tqdm(desc=phase_name, total=num_steps, leave=False, unit="step")
            elif depth < 2:
                log.info("%s%s", "  " * (depth + 1), phase_name)

        def step_complete(self, phase_name: str, step: int) -> bool:
            if phase_name in bars:
                bars[phase_name].update(step + 1 - bars[phase_name].n)
            return not cancelled.is_set()

        def phase_finish(self, phase_name: str) -> None:
            if phase_name in bars:
                bars.pop(phase_name).close()

    try:
        yield Monitor()
    finally:
        for bar in bars.values():
            bar.close()
