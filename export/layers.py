"""The backbone's layers as ONNX nodes, in each precision."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import TensorProto
from torch import Tensor, nn

from mote_edge.export.builder import GraphBuilder
from mote_edge.export.quantisation import levelled_product, quantised_product
from mote_edge.runtime.system.errors import MoteError


class Layers:
    def __init__(self, builder: GraphBuilder, precision: str) -> None:
        self._g, self._precision = builder, precision
        self.dtype = np.float16 if precision == "fp16" else np.float32

    def weight(self, tensor: Tensor) -> str:
        return self._g.weight(tensor.numpy().astype(self.dtype))

    def scalar(self, value: float) -> str:
        return self._g.constant(value, self.dtype)

    def to_float32(self, x: str) -> str:
        return self._g.op("Cast", x, to=TensorProto.FLOAT) if self._precision == "fp16" else x

    def from_float32(self, x: str) -> str:
        return self._g.op("Cast", x, to=TensorProto.FLOAT16) if self._precision == "fp16" else x

    def norm_in_float32(self, x: str, norm: nn.LayerNorm) -> str:
        """Squares of a ViT's largest values overflow fp16."""
        scale, bias = (self._g.weight(tensor.numpy()) for tensor in (norm.weight, norm.bias))
        return self._g.op("LayerNormalization", self.to_float32(x), scale, bias, axis=-1, epsilon=norm.eps)

    def norm(self, x: str, norm: nn.LayerNorm) -> str:
        return self.from_float32(self.norm_in_float32(x, norm))

    def linear(
        self,
        x: str,
        weight: Tensor,
        bias: Tensor | None,
        gain: Tensor | float = 1.0,
        *,
        after_gelu: bool = False,
    ) -> str:
        """`gain * (x @ weight.T + bias)`, with the gain folded into the weights."""
        matrix = weight.T * gain
        if self._precision == "int8":
            product = (levelled_product if after_gelu else quantised_product)(self._g, x, matrix.numpy())
        else:
            product = self._g.op("MatMul", x, self.weight(matrix))
        return product if bias is None else self._g.op("Add", product, self.weight(bias * gain))

    def activation(self, x: str, module: Any) -> str:
        g, name = self._g, type(module).__name__
        if name == "QuickGELU":
            return g.op("Mul", x, g.op("Sigmoid", g.op("Mul", x, self.scalar(1.702))))
        if name == "GELUTanh" or getattr(module, "approximate", None) == "tanh":
            cubic = g.op("Add", x, g.op("Mul", g.op("Mul", g.op("Mul", x, self.scalar(0.044715)), x), x))
            curve = g.op("Tanh", g.op("Mul", cubic, self.scalar(math.sqrt(2 / math.pi))))
        elif name == "GELU":
            curve = g.op("Erf", g.op("Div", x, self.scalar(math.sqrt(2))))
        else:
            raise MoteError(f"cannot export a backbone whose activation is {name}. Use one with GELU.")
        return g.op("Mul", g.op("Mul", x, g.op("Add", curve, self.scalar(1))), self.scalar(0.5))
