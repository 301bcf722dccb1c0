"""int8 for CPUs: weights rounded here, and each layer's input scaled as it arrives. No images are needed."""

import numpy as np
from onnx import TensorProto

from mote_edge.export.builder import GraphBuilder
from mote_edge.runtime.system.types import Floats


def weight_scales(matrix: Floats) -> Floats:
    """Give the step by which each column of an [inputs, outputs] matrix is rounded.

    An x86 CPU without VNNI multiplies inputs 2i and 2i + 1 (up to 255) by their weights and adds the two
    in 16 bits, saturating. Keeping each such pair's sum within 128 makes the result exact on every CPU,
    with about 0.6 of the error of the usual remedy, 7-bit weights.
    """
    pairs = np.add.reduceat(matrix, np.arange(0, len(matrix), 2), axis=0)
    largest = np.maximum(np.abs(matrix).max(axis=0), np.abs(pairs).max(axis=0))
    scales: Floats = np.maximum(largest, np.float32(1e-20)) / np.float32(127)
    return scales


def quantised_product(g: GraphBuilder, x: str, matrix: Floats, *, from_fp32: bool) -> str:
    """Write `x @ matrix` in the pattern that ONNX Runtime fuses into one integer product.

    `from_fp32` stores no integers: they are made of the bundle's fp32 weights when the graph is loaded.
    """
    scales = weight_scales(matrix)
    if from_fp32:
        zeros = g.constant(np.zeros(len(scales)), np.int8)
        weights = g.op("QuantizeLinear", g.weight(matrix), g.weight(scales), zeros, axis=1)
    else:
        weights = g.weight(np.rint(matrix / scales).astype(np.int8))
    quantised, scale, zero = g.op_with_outputs("DynamicQuantizeLinear", 3, x)
    product = g.op("MatMulInteger", quantised, weights, zero)
    return g.op("Mul", g.op("Cast", product, to=TensorProto.FLOAT), g.op("Mul", scale, g.weight(scales)))


def levelled_product(g: GraphBuilder, x: str, matrix: Floats, *, from_fp32: bool) -> str:
    """Write `x @ matrix` for GELU's output, with each token scaled by its own peak before rounding."""
    peaks = g.op("Add", g.op("ReduceMax", x, axes=[-1]), g.constant(1, np.float32))
    return g.op("Mul", quantised_product(g, g.op("Div", x, peaks), matrix, from_fp32=from_fp32), peaks)
