"""The one graph: uint8 pictures in, the frozen features and every expert's out.

Experts are one batched branch over the bank, so the nodes are the same for any number of tasks.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper
from torch import nn

from mote_edge.export.bank import Bank
from mote_edge.export.builder import GraphBuilder
from mote_edge.export.layers import Layers
from mote_edge.models.backbone.adapters import SCALE
from mote_edge.models.backbone.experts import Placement
from mote_edge.models.backbone.network import WIDE_BLOCKS, Backbone

INPUT = "pixels"


class Graph(ABC):
    """What both kinds of expert share. Tokens are on the last axis but one throughout."""

    def __init__(
        self,
        backbone: Backbone,
        bank: Bank,
        bank_file: str,
        precision: str,
        placement: Placement = "parallel",
    ) -> None:
        self._parallel = placement == "parallel"
        self._g = g = GraphBuilder()
        # Rounding in the first block does the most harm, so int8 starts after it.
        self._layers = Layers(g, "fp32" if precision == "int8" else precision)
        self._backbone, self._bank = backbone, bank
        self._experts, self._width, self._tokens = len(bank.rows), backbone.width, backbone.tokens
        # One Split, as ONNX Runtime copies the whole bank for each node that it folds over it.
        rows = g.whole_file("adapters", bank.rows, bank_file)
        sizes = [height * width for height, width in bank.shapes] * bank.blocks
        self._parts = g.op_with_outputs("Split", len(sizes), rows, g.constant(sizes), axis=1)
        x, class_tokens, centres = self._start(self._embed()), [], []
        for index, block in enumerate(backbone.blocks):
            last = block is backbone.blocks[-1]
            self._tokens = backbone.tokens_in(index)
            if last or index in backbone.centre_blocks:
                patches = g.slice(self._frozen(x), 1, backbone.vit.num_prefix_tokens)
                normed = self._layers.norm_in_float32(patches, backbone.norm)
                if index in backbone.centre_blocks:
                    centres.append(self._mean(index, normed, centred=True))
                if last:
                    mean = self._mean(index, normed, centred=False)
                    g.op("Reshape", mean, g.constant([-1, self._width]), name="patch_mean")
            x = self._block(x, index, block, [0] if last else self._kept_after(index))
            self._layers = Layers(g, precision)
            if index >= len(backbone.blocks) - WIDE_BLOCKS:
                class_tokens.append(self._class_token(x))
        for name, rows in (
            ("class_tokens", g.op("Concat", *class_tokens, axis=1)),
            ("experts", self._read(x)),
        ):
            g.op("Identity", self._layers.norm_in_float32(rows, backbone.norm), name=name)
        self._outputs = {"class_tokens": [len(class_tokens)], "patch_mean": [], "experts": [self._experts]}
        if centres:
            self._outputs[g.op("Concat", *centres, axis=1, name="centre_means")] = [len(centres)]

    @property
    def backbone_weights(self) -> memoryview:
        """The content of the backbone's file, which owes nothing to the experts."""
        return memoryview(self._g.weights)

    def finish(self, weights_file: str) -> onnx.ModelProto:
        size = self._backbone.preprocessing.size
        pixels = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["batch", size, size, 3])
        outputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *rows, self._width])
            for name, rows in self._outputs.items()
        ]
        return self._g.finish([pixels], outputs, weights_file)

    @abstractmethod
    def _start(self, tokens: str) -> str:
        """Turn [batch, tokens, width] into what the first block takes."""

    @abstractmethod
    def _block(self, x: str, index: int, block: Any, kept: list[int] | None) -> str:
        """Run a block. With `kept`, all tokens give keys and values, but only those places go on."""

    @abstractmethod
    def _frozen(self, x: str) -> str:
        """Take the plain backbone's [batch, tokens, width]."""

    @abstractmethod
    def _class_token(self, x: str) -> str:
        """Take the plain backbone's [batch, 1, width]."""

    @abstractmethod
    def _read(self, x: str) -> str:
        """Take [batch, experts, width] from the last block."""

    def _kept_after(self, index: int) -> list[int] | None:
        thinning = self._backbone.thinning
        return thinning.kept.tolist() if thinning and thinning.block == index + 1 else None

    def _embed(self) -> str:
        g, layers, vit = self._g, self._layers, self._backbone.vit
        mean, std = (np.array(values) for values in (self._backbone.spec.mean, self._backbone.spec.std))
        x = g.op("Transpose", g.op("Cast", INPUT, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
        x = g.op("Sub", x, g.constant((255 * mean).reshape(1, 3, 1, 1), np.float32))
        x = g.op("Mul", x, g.constant((1 / (255 * std)).reshape(1, 3, 1, 1), np.float32))
        conv = vit.patch_embed.proj
        weights = [layers.weight(tensor) for tensor in (conv.weight, conv.bias) if tensor is not None]
        x = g.op("Conv", layers.from_float32(x), *weights, kernel_shape=conv.kernel_size, strides=conv.stride)
        x = g.op("Transpose", g.reshape(x, -1, self._width, vit.patch_embed.num_patches), perm=[0, 2, 1])
        if isinstance(vit.patch_embed.norm, nn.LayerNorm):
            x = layers.norm(x, vit.patch_embed.norm)
        x = g.pad(x, rank=3, axis=1, before=vit.num_prefix_tokens)
        x = g.op("Add", x, layers.weight(self._backbone.token_table()[None]))
        return layers.norm(x, vit.norm_pre) if isinstance(vit.norm_pre, nn.LayerNorm) else x

    def _mean(self, index: int, patches: str, *, centred: bool) -> str:
        weights = self._backbone.patch_weights(index, centred=centred)
        return self._g.op("MatMul", self._g.constant(weights[None, None].numpy(), np.float32), patches)

    def _attention(self, index: int, queries: str, query_rows: int, tokens: str) -> str:
        """Attend from [batch, query_rows, width] over the backbone's tokens, in a form TensorRT fuses."""
        g, block = self._g, self._backbone.blocks[index]
        attention = block.attn
        weights = attention.qkv.weight.chunk(3)
        biases = (None,) * 3 if attention.qkv.bias is None else attention.qkv.bias.chunk(3)

        def heads(x: str, rows: int, order: list[int]) -> str:
            return g.op(
                "Transpose", g.reshape(x, -1, rows, attention.num_heads, attention.head_dim), perm=order
            )

        query = heads(
            self._layers.linear(queries, weights[0], biases[0], attention.scale), query_rows, [0, 2, 1, 3]
        )
        key = heads(self._layers.linear(tokens, weights[1], biases[1]), self._tokens, [0, 2, 3, 1])
        value = heads(self._layers.linear(tokens, weights[2], biases[2]), self._tokens, [0, 2, 1, 3])
        logits = g.op("MatMul", query, key)
        if (bias := self._backbone.key_bias(index)) is not None:
            logits = g.op("Add", logits, g.constant(bias[None, None].numpy(), self._layers.dtype))
        mixed = g.op("MatMul", g.op("Softmax", logits, axis=-1), value)
        mixed = g.reshape(g.op("Transpose", mixed, perm=[0, 2, 1, 3]), -1, query_rows, self._width)
        return self._layers.linear(mixed, attention.proj.weight, attention.proj.bias, _gain(block.ls1))

    def _with_mlp(self, index: int, h: str) -> str:
        g, layers, block = self._g, self._layers, self._backbone.blocks[index]
        first, second = block.mlp.fc1, block.mlp.fc2
        hidden = layers.activation(
            layers.linear(layers.norm(h, block.norm2), first.weight, first.bias), block.mlp.act
        )
        out = g.op(
            "Add", h, layers.linear(hidden, second.weight, second.bias, _gain(block.ls2), after_gelu=True)
        )
        if self._backbone.shared is None:
            return out
        down, down_bias, up, up_bias = (part[0, index] for part in self._backbone.shared)
        exact = Layers(g, "fp16" if layers.dtype == np.float16 else "fp32")
        hidden = g.op("Relu", exact.linear(h, down.T, down_bias))
        return g.op("Add", out, exact.linear(hidden, up.T, up_bias, SCALE))

    def _adapter(self, index: int, h: str) -> str:
        """Apply each expert's adapter to [batch, experts, rows, width]. Runtimes fold the bank's slices."""
        g, start = self._g, 4 * (index - len(self._backbone.blocks) + self._bank.blocks)
        down, down_bias, up, up_bias = (
            g.reshape(part, 1, self._experts, *shape)
            for part, shape in zip(self._parts[start : start + 4], self._bank.shapes, strict=True)
        )
        hidden = g.op("Relu", g.op("Add", g.op("MatMul", h, down), down_bias))
        return g.op("Add", g.op("MatMul", hidden, up), up_bias)


class TokenGraph(Graph):
    """One stream of [batch, rows, width]: the experts' once they branch off, the class token, the rest."""

    _rows = 0
    """Of the experts, so far."""

    def _start(self, tokens: str) -> str:
        return tokens

    def _block(self, x: str, index: int, block: Any, kept: list[int] | None) -> str:
        g = self._g
        if index == self._backbone.expert_blocks.start:
            copies = g.op("Expand", g.slice(x, 1, 0, 1), g.constant([1, self._experts, 1]))
            x, self._rows = g.op("Concat", copies, x, axis=1), self._experts
        queries = normed = self._layers.norm(x, block.norm1)
        experts, others = self._rows, len(kept) if kept else self._tokens
        if kept:
            places = g.constant([*range(experts), *(experts + place for place in kept)])
            x, queries = (g.op("Gather", each, places, axis=1) for each in (x, normed))
        h = g.op("Add", x, self._attention(index, queries, experts + others, self._frozen(normed)))
        out = self._with_mlp(index, h)
        if not experts:
            return out
        read = self._read(h if self._parallel else out)
        change = self._adapter(index, g.reshape(read, -1, experts, 1, self._width))
        change = g.pad(g.reshape(change, -1, experts, self._width), rank=3, axis=1, after=others)
        return g.op("Add", out, change)

    def _frozen(self, x: str) -> str:
        return self._g.slice(x, 1, self._rows) if self._rows else x

    def _class_token(self, x: str) -> str:
        return self._g.slice(x, 1, self._rows, self._rows + 1)

    def _read(self, x: str) -> str:
        return self._g.slice(x, 1, 0, self._experts)


class FullGraph(Graph):
    """[batch, streams, tokens, width]: the frozen stream, then one an expert. They part in block 0."""

    def _start(self, tokens: str) -> str:
        return self._g.reshape(tokens, -1, 1, self._tokens, self._width)

    def _block(self, x: str, index: int, block: Any, kept: list[int] | None) -> str:
        g, streams, rows = self._g, 1 + self._experts if index else 1, len(kept) if kept else self._tokens
        x = g.reshape(x, -1, self._tokens, self._width)
        queries = normed = self._layers.norm(x, block.norm1)
        if kept:
            x, queries = (g.op("Gather", each, g.constant(kept), axis=1) for each in (x, normed))
        h = g.op("Add", x, self._attention(index, queries, rows, normed))
        h, out = (g.reshape(each, -1, streams, rows, self._width) for each in (h, self._with_mlp(index, h)))
        read = h if self._parallel else out
        change = self._adapter(index, g.slice(read, 1, 1) if index else read)
        return g.op("Add", out, g.pad(change, rank=4, axis=1, before=1))

    def _frozen(self, x: str) -> str:
        return self._g.reshape(self._g.slice(x, 1, 0, 1), -1, self._tokens, self._width)

    def _class_token(self, x: str) -> str:
        return self._g.reshape(self._g.slice(self._g.slice(x, 2, 0, 1), 1, 0, 1), -1, 1, self._width)

    def _read(self, x: str) -> str:
        return self._g.reshape(self._g.slice(x, 1, 1), -1, self._experts, self._width)


GRAPHS: dict[str, type[Graph]] = {"token": TokenGraph, "full": FullGraph}


def _gain(layer_scale: Any) -> Any:
    return getattr(layer_scale, "gamma", 1.0)
