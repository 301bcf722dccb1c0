"""Two more graphs, for finding objects. They read the main graph's weights, and owe nothing to any class.

The dense graph takes a whole frame through the first blocks. The close graph takes one thing through all.
"""

from collections.abc import Callable, Sequence

import numpy as np

from mote_edge.export.layers import Layers
from mote_edge.export.probes import probe_pixels
from mote_edge.export.transformer import Transformer
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.reading import centre_blocks, dense_blocks, part_blocks
from mote_edge.runtime.objects.passes import CLOSE_SIDE, DENSE_SIDE
from mote_edge.runtime.store.staging import Staging
from mote_edge.runtime.system.types import Arrays, Json, Pixels


def in_torch(name: str, plain: Backbone, pixels: Pixels) -> Arrays:
    from mote_edge.models.backbone.network import Network  # which a device lacks the torch for

    return (Network.dense if name == "dense" else Network.close)(Network(plain), pixels)


def stage_object_graphs(
    staging: Staging,
    backbone: Backbone,
    main: Transformer,
    weights_file: str,
    reference: Callable[[str, Backbone, Pixels], Arrays] = in_torch,
) -> Json:
    """Add both graphs and their probes to a bundle, and give the manifest's entry for them."""
    listed = {}
    for name, side, kind in (("dense", DENSE_SIDE, DenseGraph), ("close", CLOSE_SIDE, CloseGraph)):
        plain = backbone.plain(side)
        graph, pixels = kind(plain, main), probe_pixels(plain.preprocessing.size)
        expected = {key: each.astype(np.float16) for key, each in reference(name, plain, pixels).items()}
        listed[name] = {
            "file": staging.add("graph", ".onnx", graph.finish(weights_file).SerializeToString()),
            "size": plain.preprocessing.size,
            "outputs": graph.output_names,
            "probe": {
                "inputs": staging.add_arrays("probe-inputs", {"pixels": pixels}),
                "outputs": staging.add_arrays("probe-outputs", expected),
            },
        }
    return listed


class _PlainGraph(Transformer):
    def __init__(self, backbone: Backbone, main: Transformer) -> None:
        super().__init__(backbone, main.precision, main.builder_beside())

    def _entering(self, last: int) -> list[str]:
        """Give the tokens that enter each block up to `last`."""
        depths = [self._embed()]
        for index in range(last):
            depths.append(self._block(depths[-1], index))
        return depths

    def _block(self, x: str, index: int) -> str:
        g, weights = self._g, self._backbone.weights
        normed = self._layers.norm(x, weights.blocks[index].attention_norm)
        mixed, _ = self._attention(index, normed, self._backbone.tokens, normed)
        out = self._with_mlp(index, g.op("Add", x, mixed))
        self._layers = Layers(g, self.precision, weights.norm_eps)
        return out

    def _patches(self, x: str) -> str:
        patches = self._g.slice(x, 1, self._backbone.prefix_tokens)
        return self._exact.norm_in_float32(patches, self._backbone.weights.last_norm)

    def _output_tokens(self, depths: Sequence[str]) -> None:
        """Sum image tokens over depths, which count alike."""
        g, ones = self._g, self._g.constant(np.ones(self._width), np.float32)
        total, *others = (g.op("LayerNormalization", self._patches(x), ones, axis=-1) for x in depths)
        for other in others:
            total = g.op("Add", total, other)
        self._output("tokens", total, self._backbone.side**2)


class DenseGraph(_PlainGraph):
    def __init__(self, backbone: Backbone, main: Transformer) -> None:
        super().__init__(backbone, main)
        blocks = dense_blocks(backbone.depth)
        entering = self._entering(blocks[-1])
        self._output_tokens([entering[index] for index in blocks])


class CloseGraph(_PlainGraph):
    def __init__(self, backbone: Backbone, main: Transformer) -> None:
        super().__init__(backbone, main)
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
