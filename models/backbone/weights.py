"""A plain ViT's weights as arrays, whichever library saved them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mote_edge.runtime.system.types import Floats

Activation = Literal["gelu", "gelu-tanh", "quick-gelu"]


class Affine(NamedTuple):
    """A linear layer's [outputs, inputs] weight, a convolution's or a norm's, with its bias."""

    weight: Floats
    bias: Floats

    def times(self, gain: Floats | float) -> Affine:
        """Fold in a factor on the outputs."""
        return Affine((self.weight.T * gain).T, self.bias * gain)


class Block(NamedTuple):
    """LayerScale is folded into `projection` and `contract`."""

    attention_norm: Affine
    query: Affine
    key: Affine
    value: Affine
    projection: Affine
    mlp_norm: Affine
    expand: Affine
    contract: Affine


@dataclass(frozen=True)
class Weights:
    patches: Affine
    """[width, 3, patch, patch]"""
    patch_norm: Affine | None
    table: Floats
    """[tokens, width]: added to the embedded patches, which are zero at the class token and registers."""
    first_norm: Affine | None
    blocks: tuple[Block, ...]
    last_norm: Affine
    heads: int
    norm_eps: float
    activation: Activation

    @classmethod
    def of(
        cls, state: Mapping[str, Floats], table: Floats, heads: int, norm_eps: float, activation: Activation
    ) -> Weights:
        """Read arrays that have timm's names."""

        def layer(name: str) -> Affine:
            weight = state[f"{name}.weight"]
            return Affine(weight, state.get(f"{name}.bias", np.zeros(len(weight), np.float32)))

        def optional(name: str) -> Affine | None:
            return layer(name) if f"{name}.weight" in state else None

        def block(name: str) -> Block:
            query, key, value = map(Affine, *(np.split(part, 3) for part in layer(f"{name}.attn.qkv")))
            projection = layer(f"{name}.attn.proj").times(state.get(f"{name}.ls1.gamma", 1.0))
            contract = layer(f"{name}.mlp.fc2").times(state.get(f"{name}.ls2.gamma", 1.0))
            norm1, norm2, expand = (layer(f"{name}.{part}") for part in ("norm1", "norm2", "mlp.fc1"))
            return Block(norm1, query, key, value, projection, norm2, expand, contract)

        depth = sum(name.endswith(".attn.qkv.weight") for name in state)
        blocks = tuple(block(f"blocks.{index}") for index in range(depth))
        last_norm = optional("norm") or layer("fc_norm")  # its name in models that pool by averaging
        embedding = layer("patch_embed.proj"), optional("patch_embed.norm"), table, optional("norm_pre")
        return cls(*embedding, blocks, last_norm, heads, norm_eps, activation)
