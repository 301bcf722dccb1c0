"""A bundle's graph and its weights as one run of bytes, which owes nothing more to the files."""

import numpy as np

from mote_edge.runtime.store.bundle import Bundle


def whole_graph(bundle: Bundle, *, in_fp32: bool = False) -> bytes:
    """`in_fp32` keeps an fp16 graph's rounded weights, and computes with them in full precision."""
    import onnx

    model = onnx.load(str(bundle.graph))
    if in_fp32:
        for tensor in model.graph.initializer:
            if tensor.data_type == onnx.TensorProto.FLOAT16:
                values = onnx.numpy_helper.to_array(tensor).astype(np.float32)
                tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
        for node in model.graph.node:
            if node.op_type == "Cast" and node.attribute[0].i == onnx.TensorProto.FLOAT16:
                node.attribute[0].i = onnx.TensorProto.FLOAT
    return bytes(model.SerializeToString())
