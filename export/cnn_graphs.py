"""The small CNN as ONNX nodes. Each pass that reads it is a subclass of `CnnGraph`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mote_edge.export.builder import WeightsFile
from mote_edge.export.colours import colour_row
from mote_edge.export.layers import Layers
from mote_edge.export.pass_graph import PassGraph
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.cnn import MEAN, SMALL_SPREAD, SMALL_STAGES, STD, Convolution, InvertedResidual
from mote_edge.models.backbone.reading import centre_weights

_HARD_SIGMOID: dict[str, Any] = {"alpha": 1 / 6, "beta": 0.5}


class FeatureMap(NamedTuple):
    value: str
    """[images, channels, side, side], in float32."""
    channels: int
    side: int


class CnnGraph(PassGraph):
    """In an int8 bundle it is fp32: rounded, it was slower, and its features were 30% off."""

    def __init__(self, backbone: Backbone, precision: str, weights: WeightsFile | None = None) -> None:
        """`backbone` has the pass's size: see `Backbone.for_cnn`."""
        super().__init__(backbone.preprocessing.size, precision, weights)
        assert backbone.cnn is not None
        self._backbone, self._cnn = backbone, backbone.cnn
        self._layers = Layers(self._g, "fp16" if precision == "fp16" else "fp32", 0)

    def _maps(self, *stages: int) -> list[FeatureMap]:
        """Run the network as far as the last of some stages, and give the map after each of them.

        Stages 0 to 5 have the strides 2, 4, 8, 16, 16 and 32. Stage 6 is the last, wide convolution.
        """
        cnn, found = self._cnn, {}
        x = self._convolve(self._layers.from_float32(self._normalised(MEAN, STD)), cnn.stem)
        side = -(-self._backbone.preprocessing.size // 2)
        for index, stage in enumerate(cnn.stages[: max(stages) + 1]):
            for block in stage:
                x, side = self._block(x, block), -(-side // block.depthwise.stride)
            found[index] = x, len(stage[-1].project.layer.bias), side
        if max(stages) == len(cnn.stages):
            found[max(stages)] = self._convolve(x, cnn.last), len(cnn.last.layer.bias), side
        return [
            FeatureMap(self._layers.to_float32(value), channels, side)
            for value, channels, side in (found[index] for index in stages)
        ]

    def _tokens(self, each: FeatureMap) -> str:
        """Turn a map into [images, places, channels], row by row."""
        flat = self._g.reshape(each.value, -1, each.channels, each.side**2)
        return self._g.op("Transpose", flat, perm=[0, 2, 1])

    def _unit(self, x: str) -> str:
        """Scale to length one on the last axis."""
        g = self._g
        return g.op("Div", x, g.op("Add", g.op("ReduceL2", x, axes=[-1]), g.constant(1e-6, np.float32)))

    def _block(self, x: str, block: InvertedResidual) -> str:
        g = self._g
        h = self._convolve(self._convolve(x, block.expand) if block.expand else x, block.depthwise)
        if block.excite:
            reduced = self._convolve(g.op("GlobalAveragePool", h), Convolution(block.excite[0], "relu"))
            gates = g.op(
                "HardSigmoid", self._convolve(reduced, Convolution(block.excite[1])), **_HARD_SIGMOID
            )
            h = g.op("Mul", h, gates)
        h = self._convolve(h, block.project)
        return g.op("Add", h, x) if block.residual else h

    def _convolve(self, x: str, convolution: Convolution) -> str:
        g, layer = self._g, convolution.layer
        kernel = layer.weight.shape[-1]
        x = g.op(
            "Conv",
            x,
            *map(self._layers.weight, layer),
            kernel_shape=[kernel] * 2,
            strides=[convolution.stride] * 2,
            pads=[kernel // 2] * 4,
            group=len(layer.bias) if convolution.depthwise else 1,
        )
        if convolution.activation == "hard-swish":
            return g.op("Mul", x, g.op("HardSigmoid", x, **_HARD_SIGMOID))
        return g.op("Relu", x) if convolution.activation else x


class SmallGraph(CnnGraph):
    """The small pass. It gives one vector: some maps' centre means, and then the colours."""

    def __init__(self, backbone: Backbone, precision: str, weights: WeightsFile | None = None) -> None:
        super().__init__(backbone, precision, weights)
        assert backbone.colours is not None
        g, maps, parts = self._g, self._maps(*SMALL_STAGES), []
        for each in maps:
            centred = g.constant(centre_weights(each.side, SMALL_SPREAD)[:, None], np.float32)
            mean = g.op("MatMul", g.reshape(each.value, -1, each.channels, each.side**2), centred)
            parts.append(self._unit(g.reshape(mean, -1, 1, each.channels)))
        joined = g.op("Concat", *parts, colour_row(g, self._pixels, backbone.colours), axis=2)
        self._output("small", joined, 1, width=sum(each.channels for each in maps) + backbone.colours.width)
