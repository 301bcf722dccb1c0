"""The graph on OpenVINO, on the CPU."""

from __future__ import annotations

import logging
import sys
from typing import Any

from mote_edge.runtime.encoder.backends.runner import (
    EXPERT_INPUT,
    BackendError,
    RunnerOptions,
    UnavailableError,
    in_batches,
)
from mote_edge.runtime.encoder.backends.self_test import checked
from mote_edge.runtime.encoder.backends.whole_graph import whole_graph
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.extras import install_command
from mote_edge.runtime.system.types import Arrays, Integers, Pixels

log = logging.getLogger(__name__)

_CONVERTER = "openvino.tools.ovc"


def require() -> Any:
    """Give the openvino module, without its model converter, which reports each import to Intel."""
    modules: dict[str, Any] = sys.modules
    hidden = modules.setdefault(_CONVERTER, None) is None
    try:
        import openvino
    except ImportError as error:
        raise UnavailableError("openvino is not installed", install_command("openvino")) from error
    finally:
        if hidden:
            del modules[_CONVERTER]
    return openvino


def open_openvino(bundle: BundleGraph, options: RunnerOptions) -> OpenVinoRunner:
    if bundle.precision == "int8":
        log.warning(
            "OpenVINO is slower on an int8 bundle than on an fp32 one. Use --backend onnxruntime for it"
        )
    return checked(OpenVinoRunner(bundle, options), bundle, "OpenVINO")


def cpu_settings(threads: int) -> dict[str, Any]:
    # Left to itself, it computes in 16 bits on some CPUs, and pins its threads to cores.
    return {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}


class OpenVinoRunner:
    max_batch = 1

    def __init__(self, bundle: BundleGraph, options: RunnerOptions) -> None:
        openvino, size = require(), bundle.preprocessing.size
        try:
            core = openvino.Core()
            core.set_property({"ENABLE_MMAP": False})  # a bundle's files can be replaced while it serves
            model = core.read_model(whole_graph(bundle) if bundle.function else str(bundle.graph))
            model.reshape(
                {bundle.input_name: [1, size, size, 3]}
                | ({EXPERT_INPUT: [1]} if bundle.takes_experts else {})
            )
            compiled = core.compile_model(model, "CPU", cpu_settings(options.threads))
        except RuntimeError as error:
            raise BackendError(
                f"OpenVINO {openvino.__version__} cannot load {bundle.graph}: {_gist(error)}. "
                "Upgrade openvino, or use --backend onnxruntime."
            ) from error
        self._request = compiled.create_infer_request()
        self.precision, self._input, self._outputs = bundle.precision, bundle.input_name, bundle.output_names

    def run(self, pixels: Pixels, experts: Integers | None = None) -> Arrays:
        try:
            results = map(self._request.infer, in_batches(self._input, pixels, experts, 1))
            return join_arrays([{name: each[own] for name, own in self._outputs.items()} for each in results])
        except RuntimeError as error:
            raise BackendError(
                f"OpenVINO failed: {_gist(error)}. Check the free memory, and start again."
            ) from error

    def close(self) -> None:
        self._request = None


def _gist(error: RuntimeError) -> str:
    """Give an error's last line. OpenVINO puts a line for each of its source files before that."""
    return str(error).strip().splitlines()[-1]
