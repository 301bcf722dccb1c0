"""What a graph gives, without torch: in ONNX's own evaluator, which shares no kernel with any backend."""

from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from mote_edge.export.builder import OPSET
from mote_edge.export.graph import Graph
from mote_edge.export.pass_graph import INPUT, PassGraph
from mote_edge.export.probes import probe_pixels
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Floats, Pixels


class Erf(OpRun):
    """Abramowitz and Stegun's 7.1.26, good to float32's last digits. ONNX's own loops in Python."""

    def _run(self, x: Floats) -> tuple[Floats]:
        t, series = 1 / (1 + 0.3275911 * np.abs(x)), np.zeros_like(x)
        for factor in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
            series += factor
            series *= t
        return (np.copysign(1 - series * np.exp(-x * x), x),)


class Conv(OpRun):
    """Square convolutions, plain or depthwise. ONNX's own takes seconds for the depthwise ones."""

    def _run(self, x: Floats, weight: Floats, bias: Floats, **settings: Any) -> tuple[Floats]:
        pad, stride = (settings["pads"] or [0])[0], settings["strides"][0]
        padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
        windows = sliding_window_view(padded, weight.shape[2:], axis=(2, 3))[:, :, ::stride, ::stride]
        if settings["group"] > 1:
            sums = np.einsum("ncyxij,cij->ncyx", windows, weight[:, 0])
        else:
            sums = np.einsum("ncyxij,ocij->noyx", windows, weight, optimize=True)
        return (sums + bias[:, None, None],)


def in_numpy(graph: PassGraph, pixels: Pixels) -> Arrays:
    """Run a graph node by node. Given it whole, the evaluator would hold every value in memory."""
    whole = graph.finish("weights").graph
    constants = {tensor.name: _array(tensor, graph.backbone_weights) for tensor in whole.initializer}
    steps = [ReferenceEvaluator(node, opsets={"": OPSET}, new_ops=[Erf, Conv]) for node in whole.node]
    last_use = {name: at for at, node in enumerate(whole.node) for name in node.input}
    results = []
    for image in pixels:
        values = {**constants, INPUT: image[None]}
        for at, (node, step) in enumerate(zip(whole.node, steps, strict=True)):
            given = {name: values[name] for name in node.input}
            values.update(zip(node.output, step.run(None, given), strict=True))
            for name in given:
                if last_use[name] == at:
                    del values[name]
        results.append({name: values[name] for name in graph.output_names})
    return join_arrays(results)


def reference_outputs(backbone: Backbone) -> Arrays:
    return in_numpy(Graph(backbone, "fp32"), probe_pixels(backbone.preprocessing.size))


def _array(tensor: onnx.TensorProto, weights: memoryview) -> Any:
    if not (place := {entry.key: entry.value for entry in tensor.external_data}):
        return onnx.numpy_helper.to_array(tensor)
    data = weights[int(place["offset"]) :][: int(place["length"])]
    return np.frombuffer(data, onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)).reshape(tensor.dims)
