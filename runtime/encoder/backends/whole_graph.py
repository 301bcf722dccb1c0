"""One of a bundle's passes and its weights as one ONNX model in memory, which needs no file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mote_edge.runtime.encoder.backends.runner import UnavailableError
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.system.extras import fix_for

if TYPE_CHECKING:
    import onnx


def whole_graph(bundle: BundleGraph, *, in_fp32: bool = False) -> bytes:
    """Serialise a pass with its weights. With `in_fp32`, an fp16 graph computes in full precision."""
    try:
        import onnx
    except ImportError as error:
        raise UnavailableError("onnx is not installed", fix_for("onnx")) from error

    model = onnx.load_from_string(bundle.graph.read_bytes())
    if bundle.function:
        model.graph.CopyFrom(_graph_of_function(model, bundle))
        _round_weights(model.graph, bundle.folder)
    del model.functions[:]
    for tensor in model.graph.initializer:
        if tensor.external_data:
            tensor.raw_data = _read(tensor, bundle.folder)
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    if in_fp32:
        for tensor in model.graph.initializer:
            if tensor.data_type == onnx.TensorProto.FLOAT16:
                values = onnx.numpy_helper.to_array(tensor).astype(np.float32)
                tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
        for node in model.graph.node:
            if node.op_type == "Cast" and node.attribute[0].i == onnx.TensorProto.FLOAT16:
                node.attribute[0].i = onnx.TensorProto.FLOAT
    return bytes(model.SerializeToString())


def _read(tensor: onnx.TensorProto, folder: Path) -> bytes:
    """Read a tensor's external data. onnx.load would refuse a file that `install` has hard-linked."""
    place = {entry.key: entry.value for entry in tensor.external_data}
    with (folder / Path(place["location"]).name).open("rb") as file:
        file.seek(int(place["offset"]))
        return file.read(int(place["length"]))


def _graph_of_function(model: onnx.ModelProto, bundle: BundleGraph) -> onnx.GraphProto:
    """Turn a pass's function into a graph, with those of the main graph's weights that it takes."""
    from onnx import helper

    function = next((each for each in model.functions if each.name == bundle.function), None)
    if function is None:
        raise bundle.damaged(f"{bundle.graph.name} has no {bundle.function}")
    typed, taken = {value.name: value for value in function.value_info}, set(function.input)
    return helper.make_graph(
        [node for node in function.node if node.op_type != "Constant"],
        function.name,
        [typed[name] for name in function.input if name in typed],
        [typed[name] for name in function.output],
        [
            *(tensor for tensor in model.graph.initializer if tensor.name in taken),
            *(node.attribute[0].t for node in function.node if node.op_type == "Constant"),
        ],
    )


def _round_weights(graph: onnx.GraphProto, folder: Path) -> None:
    """Make an int8 pass's integers here, a matrix at a time. A backend would first load all in fp32."""
    from onnx import numpy_helper

    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "QuantizeLinear"]:
        matrix, scales = (
            np.frombuffer(_read(tensors[name], folder), np.float32).reshape(tensors[name].dims)
            for name in node.input[:2]
        )
        tensors[node.output[0]] = numpy_helper.from_array(
            np.rint(matrix / scales).astype(np.int8), node.output[0]
        )
        graph.node.remove(node)
    used = {name for node in graph.node for name in node.input}
    del graph.initializer[:]
    graph.initializer.extend(tensor for name, tensor in tensors.items() if name in used)
