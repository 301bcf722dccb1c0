"""What a backbone gives for the probes, without torch."""

from collections.abc import Iterable
from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator

from mote_edge.export.graph import Graph
from mote_edge.export.probes import probe_pixels
from mote_edge.export.transformer import INPUT
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays


def reference_outputs(backbone: Backbone) -> Arrays:
    """Run the fp32 graph in ONNX's own numpy evaluator, which shares no kernel with any backend."""
    graph = Graph(backbone, "fp32")
    model = graph.finish("weights")
    for tensor in model.graph.initializer:
        if place := {entry.key: entry.value for entry in tensor.external_data}:
            tensor.raw_data = bytes(graph.backbone_weights[int(place["offset"]) :][: int(place["length"])])
            tensor.data_location = onnx.TensorProto.DEFAULT
    evaluator, probes = ReferenceEvaluator(model), probe_pixels(backbone.preprocessing.size)
    results: Iterable[Any] = (
        evaluator.run(None, {INPUT: image[None]}) for image in probes
    )  # it keeps every value
    return join_arrays([dict(zip(evaluator.output_names, each, strict=True)) for each in results])
