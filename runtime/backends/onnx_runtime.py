"""The graph on ONNX Runtime."""

from __future__ import annotations

import onnxruntime

from mote_edge.runtime.arrays import Pixels
from mote_edge.runtime.backends.runner import RunnerOptions
from mote_edge.runtime.bundle.format import Bundle
from mote_edge.runtime.decisions.features import Features, join_features
from mote_edge.runtime.errors import MoteError


class OnnxRuntimeRunner:
    def __init__(self, bundle: Bundle, options: RunnerOptions) -> None:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = options.threads
        settings.log_severity_level = 3
        # Threads that spin between frames would take the cores from decoding and from other programs.
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(bundle.graph, settings, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no other base class
            raise MoteError(
                f"ONNX Runtime {onnxruntime.__version__} cannot load {bundle.graph}: {error}. "
                "Upgrade onnxruntime, or export the bundle again."
            ) from error
        self._input = bundle.input_name
        self._outputs = [bundle.output_names[field] for field in Features._fields]

    def run(self, pixels: Pixels) -> Features:
        # One image a call. A CPU gains little from more, and int8's scales span a call's whole batch, so
        # that an image's answer would depend on its neighbours.
        outputs = (self._session.run(self._outputs, {self._input: image[None]}) for image in pixels)
        return join_features([Features(*each) for each in outputs])

    def close(self) -> None:
        self._session = None
