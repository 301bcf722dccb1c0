"""The parts of the backbone that every graph has, as ONNX nodes."""

from __future__ import annotations

from collections.abc import Iterator

from mote_edge.export.bank import Bank
from mote_edge.export.builder import WeightsFile
from mote_edge.export.colours import colour_row
from mote_edge.export.layers import INT8, Layers
from mote_edge.export.pass_graph import PassGraph
from mote_edge.models.backbone.adapters import SCALE
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.weights import Affine


class Transformer(PassGraph):
    """Writes the backbone's layers. Each pass is a subclass that puts them together."""

    def __init__(self, backbone: Backbone, precision: str, weights: WeightsFile | None = None) -> None:
        super().__init__(backbone.preprocessing.size, precision, weights)
        self._backbone, self._width = backbone, backbone.width
        # Rounding in the first block does the most harm, so int8 starts after it.
        first = "fp32" if precision in INT8 else precision
        self._layers = self._exact = Layers(self._g, first, backbone.weights.norm_eps)

    def _embed(self) -> str:
        g, layers, backbone, weights = self._g, self._layers, self._backbone, self._backbone.weights
        x, patch = self._normalised(backbone.spec.mean, backbone.spec.std), [backbone.spec.patch] * 2
        x = g.op(
            "Conv",
            layers.from_float32(x),
            *map(layers.weight, weights.patches),
            kernel_shape=patch,
            strides=patch,
        )
        x = g.op("Transpose", g.reshape(x, -1, self._width, backbone.side**2), perm=[0, 2, 1])
        x = layers.norm(x, weights.patch_norm) if weights.patch_norm else x
        x = g.op(
            "Add", g.pad(x, rank=3, axis=1, before=backbone.prefix_tokens), layers.weight(weights.table[None])
        )
        x = g.op("Gather", x, g.constant(kept), axis=1) if (kept := backbone.kept_from(0)) else x
        return layers.norm(x, weights.first_norm) if weights.first_norm else x

    def _colours(self) -> list[str]:
        """Give the centre mean that comes before the tokens', if the backbone reads colours."""
        bins = self._backbone.colours
        return [colour_row(self._g, self._pixels, bins)] if bins else []

    def _entering(self, last: int) -> list[str]:
        """Give the tokens that enter each block up to `last`, with none thinned."""
        depths = [self._embed()]
        for index in range(last):
            depths.append(self._plain_block(depths[-1], index, self._backbone.tokens)[0])
        return depths

    def _patches(self, x: str) -> str:
        patches = self._g.slice(x, 1, self._backbone.prefix_tokens)
        return self._exact.norm_in_float32(patches, self._backbone.weights.last_norm)

    def _plain_block(self, x: str, index: int, rows: int) -> tuple[str, str]:
        """Give the first `rows` tokens after an unthinned block, and the MLP's input."""
        g, weights = self._g, self._backbone.weights
        queries = normed = self._layers.norm(x, weights.blocks[index].attention_norm)
        if rows < self._backbone.tokens:
            x, queries = (g.slice(each, 1, 0, rows) for each in (x, normed))
        mixed, _ = self._attention(index, queries, rows, normed)
        h = g.op("Add", x, mixed)
        out = self._with_mlp(index, h)
        self._layers = Layers(g, self.precision, weights.norm_eps)
        return out, h

    def _attention(self, index: int, queries: str, query_rows: int, tokens: str) -> tuple[str, str]:
        """Attend from [images, query_rows, width] over the backbone's tokens, in a form TensorRT fuses.

        Give the result, and the [images, heads, query_rows, tokens] weights.
        """
        g, backbone, heads = self._g, self._backbone, self._backbone.weights.heads
        block, head_width = backbone.weights.blocks[index], self._width // heads

        def by_head(x: str, layer: Affine, rows: int, order: list[int]) -> str:
            return g.op(
                "Transpose", g.reshape(self._layers.linear(x, layer), -1, rows, heads, head_width), perm=order
            )

        query = by_head(queries, block.query.times(head_width**-0.5), query_rows, [0, 2, 1, 3])
        key = by_head(tokens, block.key, backbone.tokens_in(index), [0, 2, 3, 1])
        value = by_head(tokens, block.value, backbone.tokens_in(index), [0, 2, 1, 3])
        logits = g.op("MatMul", query, key)
        if thinning := backbone.thinning_in(index):
            logits = g.op("Add", logits, g.constant(thinning.key_bias[None, None], self._layers.dtype))
        shares = g.op("Softmax", logits, axis=-1)
        mixed = g.op("MatMul", shares, value)
        mixed = g.reshape(g.op("Transpose", mixed, perm=[0, 2, 1, 3]), -1, query_rows, self._width)
        return self._layers.linear(mixed, block.projection), shares

    def _split_bank(self, rows: str, bank: Bank) -> Iterator[str]:
        """Give every block's four parts. One Split, as ONNX Runtime copies the bank for each node over it."""
        sizes = [height * width for height, width in bank.shapes] * self._backbone.depth
        return iter(self._g.op_with_outputs("Split", len(sizes), rows, self._g.constant(sizes), axis=1))

    def _adapted(self, h: str, parts: Iterator[str], bank: Bank, *experts: int) -> str:
        """Apply the next block's adapters, whose leading axes are `experts`."""
        g = self._g
        down, down_bias, up, up_bias = (g.reshape(next(parts), *experts, *shape) for shape in bank.shapes)
        hidden = g.op("Relu", g.op("Add", g.op("MatMul", h, down), down_bias))
        return g.op("Add", g.op("MatMul", hidden, up), up_bias)

    def _with_mlp(self, index: int, h: str) -> str:
        g, layers, weights = self._g, self._layers, self._backbone.weights
        block = weights.blocks[index]
        hidden = layers.activation(
            layers.linear(layers.norm(h, block.mlp_norm), block.expand), weights.activation
        )
        out = g.op("Add", h, layers.linear(hidden, block.contract, after_gelu=True))
        if self._backbone.shared is None:
            return out
        down, down_bias, up, up_bias = (part[0, index] for part in self._backbone.shared)
        hidden = g.op("Relu", self._exact.linear(h, Affine(down.T, down_bias)))
        return g.op("Add", out, self._exact.linear(hidden, Affine(up.T, up_bias).times(SCALE)))
