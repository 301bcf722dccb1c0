"""A bundle's graph and its weights as one run of bytes, which owes nothing more to the files."""

from pathlib import Path

import numpy as np

from mote_edge.runtime.store.bundle import Bundle


def whole_graph(bundle: Bundle, *, in_fp32: bool = False) -> bytes:
    """`in_fp32` keeps an fp16 graph's rounded weights, and computes with them in full precision."""
    import onnx

    model = onnx.load_from_string(bundle.graph.read_bytes())
    # Not by onnx.load, which refuses a file that has a second link, as `install` gives the backbone's.
    for tensor in model.graph.initializer:
        if place := {entry.key: entry.value for entry in tensor.external_data}:
            with (bundle.folder / Path(place["location"]).name).open("rb") as file:
                file.seek(int(place["offset"]))
                tensor.raw_data = file.read(int(place["length"]))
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
