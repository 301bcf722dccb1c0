"""Holding a runner to the outputs that PyTorch gave for the bundle's probe pictures."""

from __future__ import annotations

import numpy as np

from mote_edge.runtime.backends.runner import Runner
from mote_edge.runtime.bundle.format import Bundle
from mote_edge.runtime.errors import MoteError

TOLERANCE = {"fp32": 0.01, "fp16": 0.05, "int8": 0.3}
"""The most that a feature may differ from its reference, as a share of its length. fp32's allows TF32."""


class SelfTestError(MoteError):
    """A runner computes something other than the model."""


def self_test(runner: Runner, bundle: Bundle, what: str) -> float:
    """Give the largest relative error of any feature, or refuse the runner, which `what` describes."""
    inputs, expected = map(bundle.arrays, bundle.probe_files)
    errors = []
    for name, actual in runner.run(inputs["pixels"])._asdict().items():
        reference = expected[name]
        if actual.shape != reference.shape:
            raise SelfTestError(
                f"{what} failed its self-test: {name} is {actual.shape}, not {reference.shape}."
            )
        errors.append(
            (np.linalg.norm(actual - reference, axis=-1) / np.linalg.norm(reference, axis=-1)).max()
        )
    worst, allowed = float(np.max(errors)), TOLERANCE[bundle.precision]
    if not worst <= allowed:
        cause = f"differ from the model's by {worst:.1%}, where {allowed:.0%} is allowed"
        fix = "Try another --backend" if bundle.precision == "fp32" else "Export with --precision fp32"
        raise SelfTestError(
            f"{what} failed its self-test: its features {cause if np.isfinite(worst) else 'are not numbers'}. {fix}."
        )
    return worst
