"""The colour histogram of `runtime.encoder.colours`, as ONNX nodes."""

import numpy as np

from mote_edge.export.builder import GraphBuilder
from mote_edge.runtime.encoder.colours import DARK, HISTOGRAM_LENGTH, OPPONENTS, ColourBins


def colour_row(g: GraphBuilder, pixels: str, bins: ColourBins) -> str:
    """Turn [images, size, size, 3] of float32 into [images, 1, width]."""

    def floats(value: object) -> str:
        return g.constant(value, np.float32)

    ends, steps = g.constant([bins.size] * 2), g.constant([bins.step] * 2)
    taken = g.op("Slice", pixels, g.constant([0, 0]), ends, g.constant([1, 2]), steps)
    logs = g.op("Log", g.op("Add", g.reshape(taken, -1, len(bins.weights), 3), floats(DARK)))
    places = g.op("Mul", g.op("Tanh", g.op("MatMul", logs, floats(OPPONENTS))), floats([bins.reach]))
    first, second = (
        g.op("Relu", g.op("Sub", floats(1), g.op("Abs", g.op("Sub", along, floats(bins.centres)))))
        for along in (g.slice(places, 2, axis, axis + 1) for axis in (0, 1))
    )
    weighted = g.op("Transpose", g.op("Mul", first, floats(bins.weights[:, None])), perm=[0, 2, 1])
    counts = g.reshape(g.op("MatMul", weighted, second), -1, 1, len(bins.centres) ** 2)
    shares = g.op("Div", counts, g.op("ReduceSum", counts, g.constant([2])))
    roots = g.op("Mul", g.op("Sqrt", shares), floats(HISTOGRAM_LENGTH))
    padded = g.pad(roots, rank=3, axis=2, after=bins.width - len(bins.centres) ** 2)
    return g.op("Add", padded, floats(bins.rest))
