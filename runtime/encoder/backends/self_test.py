"""Holding a runner to the outputs that PyTorch gave for the bundle's probe pictures.

An engine that builds can still compute nonsense, so no runner serves before it has passed.
"""

from typing import TypeVar

import numpy as np

from mote_edge.runtime.encoder.backends.runner import BackendError, Runner
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Integers

TOLERANCE = {"fp32": 0.01, "fp16": 0.05, "int8": 0.3}
"""The most that a feature may differ from its reference, as a share of its length. fp32's allows TF32."""

_R = TypeVar("_R", bound=Runner)


class SelfTestError(BackendError):
    """A backend ran, and gave the wrong features."""

    def __init__(self, finding: str, fix: str) -> None:
        super().__init__(f"{finding}. {fix}")
        self.finding = finding


def self_test(runner: Runner, bundle: BundleGraph, what: str) -> float:
    """Give the largest relative error of any feature, or refuse the runner, which `what` describes."""
    inputs, expected = map(bundle.arrays, bundle.probe_files)
    pixels = inputs["pixels"]

    def run(places: Integers) -> Arrays:
        return runner.run(*(each[places] for each in inputs.values()))

    # One at a time is how a stream runs; the second call is also the first replay of a CUDA graph.
    trials = [(join_arrays(list(map(run, np.arange(len(pixels))[:, None]))), expected)]
    for images in range(2, runner.max_batch + 1):  # each size may have kernels of its own
        places = np.arange(images) % len(pixels)
        trials.append((run(places), {name: each[places] for name, each in expected.items()}))
    try:
        return max(_error(*trial, TOLERANCE[runner.precision]) for trial in trials)
    except ValueError as fault:
        fix = "Try another --backend" if bundle.precision == "fp32" else "Export with --precision fp32"
        raise SelfTestError(f"{what} failed its self-test: {fault}", f"{fix}.") from None


def checked(runner: _R, bundle: BundleGraph, what: str) -> _R:
    """Give the runner back if it passes, and close it if not."""
    try:
        self_test(runner, bundle, what)
    except BaseException:
        runner.close()
        raise
    return runner


def _error(result: Arrays, expected: Arrays, allowed: float) -> float:
    worst = 0.0
    for name, actual in result.items():
        reference = expected[name]
        if actual.shape != reference.shape:
            raise ValueError(f"{name} has the shape {actual.shape}, not {reference.shape}")
        if not np.isfinite(actual).all():
            raise ValueError("its features are not numbers")
        if np.array_equal(actual[0], actual[1]):
            raise ValueError("it gives the same features for different pictures")
        errors = np.linalg.norm(actual - reference, axis=-1) / np.linalg.norm(reference, axis=-1)
        worst = max(worst, float(errors.max()))
    if worst > allowed:
        raise ValueError(f"its features are {worst:.1%} from the model's, where {allowed:.0%} is allowed")
    return worst
