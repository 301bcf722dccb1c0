"""The two kinds of expert. Each gives [B, E, D] features: its class token after the final norm."""

from __future__ import annotations

from typing import Any, Literal

import torch
from torch import Tensor

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.network import Backbone
from mote_edge.runtime.classes.features import Features
from mote_edge.runtime.system.types import Pixels

ExpertKind = Literal["token", "full"]
Placement = Literal["parallel", "sequential"]
"""Whether the adapter reads what enters the block's MLP, or what leaves the block."""


def token_experts(
    backbone: Backbone,
    context: Tensor,
    adapters: Adapters,
    placement: Placement = "parallel",
    dropout: float = 0.0,
) -> Tensor:
    """Run each expert as one more class token, which reads the frozen tokens and is read by none."""
    start, *tokens = context.to(backbone.device, torch.float32).split(backbone.context_rows, dim=1)
    x = start.expand(-1, adapters.experts, -1)
    for place, index in enumerate(backbone.expert_blocks):
        block = backbone.blocks[index]
        x = x + block.ls1(_read(block.attn, block.norm1(x), tokens[place], backbone.key_bias(index)))
        out = backbone.with_mlp(index, x)
        read = x if placement == "parallel" else out
        x = out + adapters.apply(place, read.transpose(0, 1), dropout).transpose(0, 1)
    features: Tensor = backbone.norm(x)
    return features


def _read(attention: Any, rows: Tensor, tokens: Tensor, key_bias: Tensor | None) -> Tensor:
    """Attend from [B, E, D] rows over [B, N, D] tokens, without making the tokens' keys and values.

    The key weights are applied to the few queries, and the value weights to the few results. So a cache
    holds the tokens alone, which is half the size of their keys and values.
    """
    heads, width = attention.num_heads, rows.shape[-1]
    to_query, to_key, to_value = attention.qkv.weight.reshape(3, heads, -1, width)
    bias = attention.qkv.bias if attention.qkv.bias is not None else rows.new_zeros(3 * width)
    query_bias, _, value_bias = bias.reshape(3, heads, -1)  # the softmax cancels the keys' bias
    queries = (torch.einsum("bed,hcd->behc", rows, to_query) + query_bias) * attention.scale
    probes = torch.einsum("behc,hcd->behd", queries, to_key)
    logits = probes.flatten(1, 2) @ tokens.transpose(1, 2)
    mixed = (logits if key_bias is None else logits + key_bias).softmax(dim=-1) @ tokens
    values = torch.einsum("behd,hcd->behc", mixed.reshape(probes.shape), to_value) + value_bias
    result: Tensor = attention.proj(values.flatten(2))
    return result


def full_experts(
    backbone: Backbone,
    pixels: Pixels | Tensor,
    adapters: Adapters,
    placement: Placement = "parallel",
    dropout: float = 0.0,
) -> Tensor:
    """Run the papers' experts: for each, a pass of the backbone with its adapter on every token."""
    embedded = backbone.embed(pixels)
    features = []
    for adapter in map(adapters.expert, range(adapters.experts)):
        x = embedded
        for index, block in enumerate(backbone.blocks):
            x = backbone.entering(index, x)
            x = backbone.with_attention(index, x, block.norm1(x))
            out = backbone.with_mlp(index, x)
            read = x if placement == "parallel" else out
            x = out + adapter.apply(index, read.flatten(0, 1)[None], dropout).reshape(x.shape)
        features.append(backbone.norm(x[:, 0]))
    return torch.stack(features, dim=1)


def untrained_expert(backbone: Backbone, kind: ExpertKind, rank: int) -> Adapters:
    blocks = backbone.expert_blocks if kind == "token" else backbone.blocks
    return Adapters.untrained(len(blocks), backbone.width, rank)


@torch.no_grad()
def extract_features(
    backbone: Backbone,
    kind: ExpertKind,
    adapters: Adapters,
    pixels: Pixels | Tensor,
    placement: Placement = "parallel",
) -> Features:
    """Compute in PyTorch what the exported graph computes."""
    frozen = backbone.run(pixels)
    adapters = adapters.to(backbone.device)
    if kind == "token":
        experts = token_experts(backbone, frozen.context, adapters, placement)
    else:
        experts = full_experts(backbone, pixels, adapters, placement)
    return frozen.features(experts)
