"""Writing ONNX nodes by hand, with the weights in an external file."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

OPSET = 17
IR_VERSION = 8  # newer onnx writes a version that Python 3.10's last ONNX Runtime refuses
_ALIGNMENT = 64
_END = 2**31 - 1


class WeightsFile:
    """The content of the backbone's external file, which all passes read."""

    def __init__(self) -> None:
        self.content = bytearray()
        self._offsets: dict[tuple[bytes, tuple[int, ...]], int] = {}

    def place(self, array: NDArray[Any]) -> int:
        """Give an array's offset, having added it unless it is there."""
        data = array.tobytes()
        key = hashlib.sha256(data).digest(), array.shape
        if key not in self._offsets:
            self.content += bytes(-len(self.content) % _ALIGNMENT)
            self._offsets[key] = len(self.content)
            self.content += data
        return self._offsets[key]


class GraphBuilder:
    """Values are passed around by name."""

    def __init__(self, weights: WeightsFile) -> None:
        self.weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []
        self._in_weights: dict[str, tuple[onnx.TensorProto, int, int]] = {}
        self._constants: dict[tuple[str, tuple[int, ...], bytes], str] = {}

    def op(self, kind: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        output = name or f"{kind.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def op_with_outputs(self, kind: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [f"{kind.lower()}{len(self._nodes)}.{index}" for index in range(count)]
        self._nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        """A small value that lives in the graph itself."""
        array = np.asarray(value, dtype)
        key = (array.dtype.name, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = f"c{len(self._constants)}"
            self._initializers.append(numpy_helper.from_array(array, self._constants[key]))
        return self._constants[key]

    def weight(self, array: NDArray[Any]) -> str:
        """A value of the backbone's, which goes to its file."""
        offset = self.weights.place(array)
        name = f"w{offset}"
        self._in_weights[name] = _external(name, array), offset, array.nbytes
        return name

    def whole_file(self, name: str, array: NDArray[Any], file: str) -> str:
        """A value that is all of another external file."""
        self._initializers.append(_locate(_external(name, array), file, 0, array.nbytes))
        return name

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.constant(shape))

    def slice(self, x: str, axis: int, start: int, end: int = _END) -> str:
        return self.op("Slice", x, self.constant([start]), self.constant([end]), self.constant([axis]))

    def pad(self, x: str, rank: int, axis: int, before: int = 0, after: int = 0) -> str:
        """Add zeros at the ends of one axis."""
        pads = [0] * (2 * rank)
        pads[axis], pads[rank + axis] = before, after
        return self.op("Pad", x, self.constant(pads))

    def finish(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto], weights_file: str
    ) -> onnx.ModelProto:
        weights = [_locate(tensor, weights_file, *span) for tensor, *span in self._in_weights.values()]
        graph = helper.make_graph(self._nodes, "mote-edge", inputs, outputs, self._initializers + weights)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="mote-edge"
        )


def _external(name: str, array: NDArray[Any]) -> onnx.TensorProto:
    data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.TensorProto(
        name=name, dims=array.shape, data_type=data_type, data_location=onnx.TensorProto.EXTERNAL
    )


def _locate(tensor: onnx.TensorProto, file: str, offset: int, length: int) -> onnx.TensorProto:
    del tensor.external_data[:]
    for key, value in (("location", file), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
    return tensor
