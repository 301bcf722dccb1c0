"""The forward pass in ONNX: uint8 pictures in, the frozen features and every expert's out.

Experts are one batched branch over the bank, so the nodes are the same for any number of tasks. Tokens are
[images, rows, width], and each expert's tokens ride as one more image after the frozen one.
"""

from typing import NamedTuple

import numpy as np

from mote_edge.export.bank import Bank
from mote_edge.export.builder import WeightsFile
from mote_edge.export.layers import Layers
from mote_edge.export.transformer import Transformer
from mote_edge.models.backbone.adapters import Placement
from mote_edge.models.backbone.backbone import WIDE_BLOCKS, Backbone


class Branch(NamedTuple):
    """The experts of a graph that has any."""

    bank: Bank
    file: str
    placement: Placement = "parallel"


class Graph(Transformer):
    """The full pass."""

    def __init__(
        self,
        backbone: Backbone,
        precision: str,
        file: WeightsFile | None = None,
        *,
        branch: Branch | None = None,
    ) -> None:
        super().__init__(backbone, precision, file)
        g, weights, self._branch = self._g, backbone.weights, branch
        self._streams = 1
        """The copies of each image at the block being written: the frozen one, and one for each expert."""
        if branch:
            rows = g.whole_file("adapters", branch.bank.rows, branch.file)
            self._parts = self._split_bank(rows, branch.bank)
        x, class_tokens, centres = self._embed(), [], self._colours()
        for index in range(backbone.depth):
            last = index == backbone.depth - 1
            if last or index in backbone.centre_blocks:
                patches = self._frozen(x, backbone.tokens_in(index), backbone.prefix_tokens)
                normed = self._layers.norm_in_float32(patches, weights.last_norm)
                if index in backbone.centre_blocks:
                    centres.append(self._mean(index, normed, centred=True))
                if last:
                    mean = g.reshape(self._mean(index, normed, centred=False), -1, self._width)
            x, tokens = self._block(x, index)
            self._layers = Layers(g, precision, weights.norm_eps)
            if index >= backbone.depth - WIDE_BLOCKS:
                class_tokens.append(g.slice(self._frozen(x, tokens), 1, 0, 1))
        blocks, experts = len(class_tokens), len(branch.bank.rows) if branch else 0
        if branch:
            class_tokens.append(g.slice(g.reshape(x, -1, 1 + experts, self._width), 1, 1, 1 + experts))
        normed = self._exact.norm_in_float32(g.op("Concat", *class_tokens, axis=1), weights.last_norm)
        self._output("class_tokens", g.slice(normed, 1, 0, blocks), blocks)
        self._output("patch_mean", mean)
        if branch:
            self._output("experts", g.slice(normed, 1, blocks), experts)
        if centres:
            self._output("centre_means", g.op("Concat", *centres, axis=1), len(centres))

    def _frozen(self, x: str, tokens: int, start: int = 0) -> str:
        """Take the plain backbone's tokens, from `start` on."""
        g = self._g
        if self._streams > 1:
            x = g.slice(g.reshape(x, -1, self._streams * tokens, self._width), 1, 0, tokens)
        return g.slice(x, 1, start) if start else x

    def _mean(self, index: int, patches: str, *, centred: bool) -> str:
        weights = self._backbone.patch_weights(index, centred=centred)
        return self._g.op("MatMul", self._g.constant(weights[None, None], np.float32), patches)

    def _block(self, x: str, index: int) -> tuple[str, int]:
        """Give a block's output, and how many of the backbone's tokens go on. All give keys and values."""
        g, backbone, branch = self._g, self._backbone, self._branch
        queries = normed = self._layers.norm(x, backbone.weights.blocks[index].attention_norm)
        kept = backbone.kept_after(index)
        # TensorRT 10 miscomputes one matrix-vector product after another, so a lone row gets a twin.
        twinned = kept == [0]
        kept = [0, 0] if twinned else kept
        tokens = len(kept) if kept else backbone.tokens_in(index)
        if kept:
            x, queries = (g.op("Gather", each, g.constant(kept), axis=1) for each in (x, normed))
        h = g.op("Add", x, self._attention(index, queries, tokens, normed)[0])
        out = self._with_mlp(index, h)
        if branch:
            out = self._with_experts(branch.bank, h if branch.placement == "parallel" else out, out, tokens)
        return (g.slice(out, 1, 0, 1), 1) if twinned else (out, tokens)

    def _with_experts(self, bank: Bank, read: str, out: str, tokens: int) -> str:
        """Add what each expert's adapter makes of its copy of `read`. The first block makes the copies."""
        g, experts, width = self._g, len(bank.rows), self._width
        read, out = (g.reshape(each, -1, self._streams, tokens, width) for each in (read, out))
        own = g.slice(read, 1, 1) if self._streams > 1 else read
        change = self._adapted(own, self._parts, bank, 1, experts)
        self._streams = 1 + experts
        return g.reshape(g.op("Add", out, g.pad(change, rank=4, axis=1, before=1)), -1, tokens, width)
