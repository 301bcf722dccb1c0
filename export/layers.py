"""The backbone's layers as ONNX nodes, in each precision."""

import math

import numpy as np
from onnx import TensorProto

from mote_edge.export.builder import GraphBuilder
from mote_edge.export.quantisation import levelled_product, quantised_product
from mote_edge.models.backbone.weights import Activation, Affine
from mote_edge.runtime.system.types import Floats

INT8_FROM_FP32 = "int8 from fp32"
"""The precision of the passes that an fp32 bundle offers to CPUs."""
INT8 = ("int8", INT8_FROM_FP32)


class Layers:
    def __init__(self, builder: GraphBuilder, precision: str, norm_eps: float) -> None:
        self._g, self._precision, self._norm_eps = builder, precision, norm_eps
        self.dtype = np.float16 if precision == "fp16" else np.float32

    def weight(self, array: Floats) -> str:
        return self._g.weight(array.astype(self.dtype))

    def scalar(self, value: float) -> str:
        return self._g.constant(value, self.dtype)

    def to_float32(self, x: str) -> str:
        return self._g.op("Cast", x, to=TensorProto.FLOAT) if self._precision == "fp16" else x

    def from_float32(self, x: str) -> str:
        return self._g.op("Cast", x, to=TensorProto.FLOAT16) if self._precision == "fp16" else x

    def norm_in_float32(self, x: str, norm: Affine) -> str:
        """Squares of a ViT's largest values overflow fp16."""
        scale, bias = map(self._g.weight, norm)
        return self._g.op(
            "LayerNormalization", self.to_float32(x), scale, bias, axis=-1, epsilon=self._norm_eps
        )

    def norm(self, x: str, norm: Affine) -> str:
        return self.from_float32(self.norm_in_float32(x, norm))

    def linear(self, x: str, layer: Affine, *, after_gelu: bool = False) -> str:
        if self._precision in INT8:
            multiply = levelled_product if after_gelu else quantised_product
            product = multiply(self._g, x, layer.weight.T, from_fp32=self._precision == INT8_FROM_FP32)
        else:
            product = self._g.op("MatMul", x, self.weight(layer.weight.T))
        return self._g.op("Add", product, self.weight(layer.bias))

    def activation(self, x: str, kind: Activation) -> str:
        g = self._g
        if kind == "quick-gelu":
            return g.op("Mul", x, g.op("Sigmoid", g.op("Mul", x, self.scalar(1.702))))
        if kind == "gelu-tanh":
            cubic = g.op("Add", x, g.op("Mul", g.op("Mul", g.op("Mul", x, self.scalar(0.044715)), x), x))
            curve = g.op("Tanh", g.op("Mul", cubic, self.scalar(math.sqrt(2 / math.pi))))
        else:
            curve = g.op("Erf", g.op("Div", x, self.scalar(math.sqrt(2))))
        return g.op("Mul", g.op("Mul", x, g.op("Add", curve, self.scalar(1))), self.scalar(0.5))
