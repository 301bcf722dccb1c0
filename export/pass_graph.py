"""What the graph of every pass has: square uint8 pictures in, and named features out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from mote_edge.export.builder import GraphBuilder, WeightsFile

INPUT = "pixels"


class PassGraph:
    _width: int
    """Of an output that is given none."""

    def __init__(self, size: int, precision: str, weights: WeightsFile | None = None) -> None:
        """Graphs that are given the same `weights` share them."""
        self.weights, self.precision = weights or WeightsFile(), precision
        self._g = GraphBuilder(self.weights)
        self._inputs = [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["batch", size, size, 3])]
        self._outputs: list[onnx.ValueInfoProto] = []
        self._pixels = self._g.op("Cast", INPUT, to=TensorProto.FLOAT)

    @property
    def output_names(self) -> list[str]:
        return [output.name for output in self._outputs]

    @property
    def backbone_weights(self) -> memoryview:
        """The content of the backbone's file, which is the same for any experts."""
        return memoryview(self.weights.content)

    def finish(self, weights_file: str) -> onnx.ModelProto:
        return self._g.finish(self._inputs, self._outputs, weights_file)

    def _output(self, name: str, value: str, *rows: int, width: int | None = None) -> None:
        self._g.op("Identity", value, name=name)
        self._outputs.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *rows, width or self._width])
        )

    def _normalised(self, mean: Sequence[float], std: Sequence[float]) -> str:
        """Give the pictures as [images, 3, size, size]."""
        g, shape = self._g, (1, 3, 1, 1)
        x = g.op("Transpose", self._pixels, perm=[0, 3, 1, 2])
        x = g.op("Sub", x, g.constant((255 * np.array(mean)).reshape(shape), np.float32))
        return g.op("Mul", x, g.constant((1 / (255 * np.array(std))).reshape(shape), np.float32))
