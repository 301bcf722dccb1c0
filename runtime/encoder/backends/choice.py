"""Choosing a backend, and starting it. Every runner that comes from here has passed the self-test."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import metadata

from mote_edge.runtime.encoder.backends import onnx_runtime, openvino_runner, race
from mote_edge.runtime.encoder.backends.runner import BackendError, Runner, RunnerOptions, UnavailableError
from mote_edge.runtime.encoder.backends.tensorrt import engine
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.system.errors import MoteError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backend:
    name: str
    gpu: bool
    require: Callable[[], object]
    """Raises `UnavailableError` where the machine lacks what it needs."""
    open: Callable[[BundleGraph, RunnerOptions], Runner]

    def check(self, bundle: BundleGraph) -> None:
        if self.gpu and bundle.precision == "int8":
            fix = "For a GPU, export it with `mote-edge export build --precision fp16`."
            raise UnavailableError("the bundle is int8, which is for CPUs", fix)
        self.require()


TENSORRT = Backend("tensorrt", True, engine.require, engine.open_tensorrt)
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
        Backend("openvino", False, openvino_runner.require, openvino_runner.open_openvino),
    )
}
_USUAL, _RIVAL = "onnxruntime", "openvino"
_GPUS = ("tensorrt", "onnxruntime-cuda")


def may_use_gpu(bundle: BundleGraph, name: str) -> bool:
    """Tell whether `open_runner` would try a GPU, whose engine can take minutes to build."""
    for backend in BACKENDS.values():
        if backend.gpu and backend.name in (_GPUS if name == "auto" else [name]):
            with suppress(UnavailableError):
                backend.check(bundle)
                return True
    return False


def open_runner(bundle: BundleGraph, name: str, options: RunnerOptions) -> tuple[str, Runner]:
    """Start the backend that was asked for, and never another. "auto" takes the fastest that works."""
    if name == "auto":
        return _fastest(bundle, options)
    if name not in BACKENDS:
        raise MoteError(f'there is no backend "{name}". Choose auto, {", ".join(BACKENDS)}.')
    try:
        BACKENDS[name].check(bundle)
        return name, BACKENDS[name].open(bundle, options)
    except UnavailableError as error:
        raise BackendError(f"cannot use the backend {name}: {error}") from error


def _fastest(bundle: BundleGraph, options: RunnerOptions) -> tuple[str, Runner]:
    """Open a GPU if one works. Otherwise open the faster CPU backend, timing both once if both are there."""
    result = None
    # OpenVINO takes twice as long over int8's changing scales.
    in_int8 = bundle.precision == "int8" or bundle.int8_function
    if not in_int8 and (rival := next(iter(metadata.distributions(name=_RIVAL)), None)):
        usual = [each.version for each in metadata.distributions(name=_USUAL)]
        result = race.Result(bundle, options, f"{rival.version} {usual}")
    known = result and result.recall()
    order = (_RIVAL, _USUAL) if known == _RIVAL else (_USUAL, _RIVAL)
    name, runner, why = _first_that_works((*_GPUS, *order), bundle, options)
    if result and name == known:
        why.append(f"it won an earlier race with {order[1]} on this CPU")
    elif result and name == _USUAL and race.best_times(bundle, runner)[0] > race.WORTH_A_RACE_S:
        name, runner, outcome = _race(runner, bundle, options)
        result.keep(name)
        why.append(outcome)
    log.info("backend: %s (%s)", name, "; ".join(why) or "the first choice")
    return name, runner


def _race(usual: Runner, bundle: BundleGraph, options: RunnerOptions) -> tuple[str, Runner, str]:
    try:
        rival = BACKENDS[_RIVAL].open(bundle, options)
    except BackendError as error:
        log.warning("not using %s: %s", _RIVAL, error)
        return _USUAL, usual, f"{_RIVAL}: it failed"
    ours, theirs = race.best_times(bundle, usual, rival)
    outcome = f"{_USUAL} took {1000 * ours:.0f} ms and {_RIVAL} {1000 * theirs:.0f}"
    if theirs < race.CLEAR_LEAD * ours:
        usual.close()
        return _RIVAL, rival, outcome
    rival.close()
    return _USUAL, usual, outcome


def _first_that_works(
    names: Sequence[str], bundle: BundleGraph, options: RunnerOptions
) -> tuple[str, Runner, list[str]]:
    """Open the first backend that works. Give its name, its runner, and why each earlier one did not."""
    passed_over: dict[str, BackendError] = {}
    for name in names:
        try:
            BACKENDS[name].check(bundle)
            runner = BACKENDS[name].open(bundle, options)
        except BackendError as error:
            passed_over[name] = error
            continue
        for other, fault in passed_over.items():
            if not isinstance(fault, UnavailableError):
                log.warning("not using %s: %s", other, fault)
        causes: dict[str, list[str]] = {}
        for other, fault in passed_over.items():
            causes.setdefault(getattr(fault, "cause", "it failed"), []).append(other)
        return name, runner, [f"{', '.join(others)}: {cause}" for cause, others in causes.items()]
    raise BackendError(
        "no backend can run the bundle."
        + "".join(f"\n  {name}: {fault}" for name, fault in passed_over.items())
    )
