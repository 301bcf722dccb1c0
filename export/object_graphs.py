"""The passes that find objects. They are the same for any classes.

The dense one takes a whole frame through the ViT's first blocks, and "boxes" takes it through the CNN.
The close one takes one thing through all of the ViT.
"""

from collections.abc import Sequence

import numpy as np

from mote_edge.export.builder import WeightsFile
from mote_edge.export.cnn_graphs import CnnGraph
from mote_edge.export.transformer import Transformer
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.reading import centre_blocks, dense_blocks, part_blocks
from mote_edge.runtime.heads.find.passes import CNN_MAPS


class BoxesGraph(CnnGraph):
    def __init__(self, backbone: Backbone, precision: str, weights: WeightsFile | None = None) -> None:
        super().__init__(backbone, precision, weights)
        for name, each in zip(CNN_MAPS, self._maps(*CNN_MAPS.values()), strict=True):
            self._output(name, self._unit(self._tokens(each)), each.side**2, width=each.channels)


class _TokenGraph(Transformer):
    def _output_tokens(self, depths: Sequence[str]) -> None:
        """Sum image tokens over depths, which count alike."""
        g = self._g
        scale, bias = (g.constant(np.full(self._width, value), np.float32) for value in (1, 0))
        total, *others = (g.op("LayerNormalization", self._patches(x), scale, bias, axis=-1) for x in depths)
        for other in others:
            total = g.op("Add", total, other)
        self._output("tokens", total, self._backbone.side**2)


class DenseGraph(_TokenGraph):
    def __init__(self, backbone: Backbone, precision: str, weights: WeightsFile | None = None) -> None:
        super().__init__(backbone, precision, weights)
        blocks = dense_blocks(backbone.depth)
        entering = self._entering(blocks[-1])
        self._output_tokens([entering[index] for index in blocks])


class CloseGraph(_TokenGraph):
    def __init__(self, backbone: Backbone, precision: str, weights: WeightsFile | None = None) -> None:
        super().__init__(backbone, precision, weights)
        g, entering = self._g, self._entering(backbone.depth - 1)
        normed = self._layers.norm(entering[-1], backbone.weights.blocks[-1].attention_norm)
        _, shares = self._attention(backbone.depth - 1, g.slice(normed, 1, 0, 1), 1, normed)
        centred = g.constant(backbone.patch_weights(0, centred=True)[None, None], np.float32)
        blocks = centre_blocks(backbone.depth)[-3:]
        summary = [g.op("MatMul", centred, self._patches(entering[index])) for index in blocks]
        self._output("summary", g.op("Concat", *summary, axis=1), len(summary))
        self._output_tokens([entering[index] for index in part_blocks(backbone.depth)])
        attention = g.op("ReduceMean", self._exact.to_float32(shares), axes=[1, 2], keepdims=0)
        self._output("attention", g.slice(attention, 1, backbone.prefix_tokens), width=backbone.side**2)
