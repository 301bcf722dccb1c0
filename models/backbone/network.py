"""The frozen ViT.

Axis letters, here and in `experts`: B images, L blocks, N tokens, D width, H heads, E experts, R rank.
"""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from timm.layers import Attention, LayerNorm, Mlp, PatchEmbed, resample_abs_pos_embed
from timm.models import load_state_dict
from timm.models.vision_transformer import Block, VisionTransformer, checkpoint_filter_fn
from torch import Tensor, nn

from mote_edge.models.backbone import transformers_layout
from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.checkpoints import DEFAULT_BACKBONE, BackboneSpec
from mote_edge.models.backbone.reading import Reading, Thinning, centre_blocks, centre_weights, thinning_of
from mote_edge.runtime.classes.features import Features
from mote_edge.runtime.media.preprocessing import Preprocessing
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Pixels

WIDE_BLOCKS = 4
"""The wide feature reads the class token after each of this many last blocks."""
LARGEST_SIZE = 1024


class FrozenPass(NamedTuple):
    class_tokens: Tensor
    """[B, WIDE_BLOCKS, D]"""
    patch_mean: Tensor
    """[B, D]"""
    centre_means: Tensor | None
    """[B, depths, D]"""
    context: Tensor
    """[B, rows, D], which is all that token experts need: the class token from which they branch off, and
    then the normed tokens that the attention of each of their blocks reads."""

    def features(self, experts: Tensor) -> Features:
        parts = (part.cpu().numpy() for part in (self.class_tokens, self.patch_mean, experts))
        centres = None if self.centre_means is None else self.centre_means.cpu().numpy()
        return Features(*parts)._replace(centre_means=centres)


class Backbone:
    """A timm ViT at one input size, with its preprocessing."""

    def __init__(self, spec: BackboneSpec, weights: Path, size: int, reading: Reading | None = None) -> None:
        self.spec, self.weights = spec, weights
        self.reading = reading = reading or Reading()
        self.shared: Adapters | None = None
        """One adapter on every token, which all experts build on."""
        self.preprocessing = Preprocessing(size, spec.crop_fraction, spec.mean, spec.std)
        self.vit: Any = _create(spec, size)
        _load(self.vit, weights, spec.default_size if reading.smooth_positions else size)
        self.vit.eval().requires_grad_(False)
        self.blocks: list[Any] = list(self.vit.blocks)
        # Models that pool by averaging keep their final norm under another name.
        self.norm: Any = self.vit.fc_norm if isinstance(self.vit.norm, nn.Identity) else self.vit.norm
        self.width: int = self.vit.embed_dim
        prefix, side, depth = self.vit.num_prefix_tokens, self.vit.patch_embed.grid_size[0], len(self.blocks)
        self.tokens: int = prefix + side * side
        self.thinning = thinning_of(side, prefix, depth) if reading.thinning else None
        self.centre_blocks = centre_blocks(depth) if reading.centre_means else []
        self.expert_blocks = range(depth)[-(reading.expert_blocks or depth) :]
        """Those that token experts run in."""
        self._centre = centre_weights(side)

    @property
    def device(self) -> torch.device:
        return torch.device(self.norm.weight.device)

    def to(self, device: torch.device) -> Backbone:
        self.vit.to(device)
        self.shared = self.shared and self.shared.to(device)
        return self

    def sharing(self, adapter: Adapters | None) -> Backbone:
        """Give the same weights with another shared adapter."""
        other = copy.copy(self)
        other.shared = adapter and adapter.to(self.device)
        return other

    def _thinning_in(self, index: int) -> Thinning | None:
        return self.thinning if self.thinning and index >= self.thinning.block else None

    def tokens_in(self, index: int) -> int:
        return len(thinning.kept) if (thinning := self._thinning_in(index)) else self.tokens

    @property
    def context_rows(self) -> list[int]:
        """How many rows each part of a pass's context has."""
        return [1, *map(self.tokens_in, self.expert_blocks)]

    def key_bias(self, index: int) -> Tensor | None:
        return thinning.key_bias.to(self.device) if (thinning := self._thinning_in(index)) else None

    def patch_weights(self, index: int, *, centred: bool) -> Tensor:
        """Give the weights of a mean of the image tokens that enter a block."""
        weights = self._centre if centred else torch.ones_like(self._centre)
        if thinning := self._thinning_in(index):
            prefix = self.vit.num_prefix_tokens
            weights = weights[thinning.kept[prefix:] - prefix]
        return (weights / weights.sum()).to(self.device)

    def token_table(self) -> Tensor:
        """[N, D]: what is added to the embedded patches, which are zero at the class token and registers."""
        patches = self.norm.weight.new_zeros(1, self.vit.patch_embed.num_patches, self.width)
        table: Tensor = self.vit._pos_embed(patches)[0]
        return table

    def embed(self, pixels: Pixels | Tensor) -> Tensor:
        """Turn [B, size, size, 3] uint8 into the [B, N, D] tokens that enter the first block."""
        images = torch.as_tensor(pixels).to(self.device, non_blocking=True) / 255
        images = (images - images.new_tensor(self.spec.mean)) / images.new_tensor(self.spec.std)
        tokens: Tensor = self.vit.norm_pre(
            self.vit._pos_embed(self.vit.patch_embed(images.permute(0, 3, 1, 2)))
        )
        return tokens

    def entering(self, index: int, x: Tensor) -> Tensor:
        """Give those of the previous block's tokens that a block takes."""
        return x[:, self.thinning.kept.to(x.device)] if self.thinning and index == self.thinning.block else x

    def with_attention(self, index: int, x: Tensor, normed: Tensor) -> Tensor:
        """Run a block's first half. The last block keeps the class token alone."""
        block, bias = self.blocks[index], self.key_bias(index)
        mask = {} if bias is None else {"attn_mask": bias}
        h: Tensor = x + block.ls1(block.attn(normed, **mask))
        return h[:, :1] if block is self.blocks[-1] else h

    def with_mlp(self, index: int, h: Tensor) -> Tensor:
        """Run a block's second half."""
        block = self.blocks[index]
        out: Tensor = h + block.ls2(block.mlp(block.norm2(h)))
        return out if self.shared is None else out + self.shared.apply(index, h)

    @torch.no_grad()
    def run(self, pixels: Pixels | Tensor) -> FrozenPass:
        x, class_tokens, centres = self.embed(pixels), [], []
        context: list[Tensor] = []
        for index, block in enumerate(self.blocks):
            x = entering = self.entering(index, x)
            if index in self.centre_blocks:
                centres.append(self._mean(index, x, centred=True))
            normed = block.norm1(x)
            if index in self.expert_blocks:
                context += [normed] if context else [x[:, :1], normed]
            x = self.with_mlp(index, self.with_attention(index, x, normed))
            class_tokens.append(x[:, 0].clone())
        return FrozenPass(
            self.norm(torch.stack(class_tokens[-WIDE_BLOCKS:], dim=1)),
            self._mean(index, entering, centred=False),
            torch.stack(centres, dim=1) if centres else None,
            torch.cat(context, dim=1),
        )

    def _mean(self, index: int, x: Tensor, *, centred: bool) -> Tensor:
        patches: Tensor = self.norm(x[:, self.vit.num_prefix_tokens :])
        return self.patch_weights(index, centred=centred) @ patches


def nearest_size(spec: BackboneSpec, size: int) -> int:
    """Round a size to one that the backbone takes."""
    return _whole_patches(size, _create(spec, spec.default_size).patch_embed.patch_size[0])


def _whole_patches(size: int, patch: int) -> int:
    return max(1, round(size / patch)) * patch


def _create(spec: BackboneSpec, size: int) -> VisionTransformer:
    if not 0 < size <= LARGEST_SIZE:
        raise MoteError(f"--size {size} is outside 1 to {LARGEST_SIZE}. Try --size {spec.default_size}.")
    arguments = {**spec.arguments, "img_size": size, "num_classes": 0, "dynamic_img_size": False}
    if spec.architecture.startswith("vit_"):
        arguments["weight_init"] = "skip"  # drawing weights only to replace them takes half a second
    try:
        vit = timm.create_model(spec.architecture, pretrained=False, **arguments)
    except (RuntimeError, TypeError, AssertionError) as error:
        raise MoteError(f"timm cannot build the backbone {spec.name} at {size} px: {error}") from error
    if fault := _unsupported(vit):
        raise MoteError(f"the backbone {spec.name} {fault}. Use a plain ViT, such as {DEFAULT_BACKBONE}.")
    assert isinstance(vit, VisionTransformer)
    patch = vit.patch_embed.patch_size[0]
    if size != (nearest := _whole_patches(size, patch)):
        raise MoteError(f"--size {size} is no multiple of {spec.name}'s {patch} px patch. Try {nearest}.")
    for module in vit.modules():
        if isinstance(module, nn.LayerNorm) and spec.norm_eps is not None:
            module.eps = spec.norm_eps
    return vit


def _unsupported(vit: Any) -> str | None:
    """Name what the experts or the graph cannot follow in a model, if anything."""
    if type(vit) is not VisionTransformer or type(vit.patch_embed) is not PatchEmbed:
        return "is not a plain VisionTransformer"
    if vit.cls_token is None:
        return "has no class token"
    block: Any = vit.blocks[0]
    if type(block) is not Block or type(block.attn) is not Attention or type(block.mlp) is not Mlp:
        return "has another kind of block than attention and a two-layer MLP"
    if type(block.norm1) not in (LayerNorm, nn.LayerNorm):
        return "does not use LayerNorm"
    extras = [getattr(block.attn, name, None) for name in ("k_norm", "norm", "gate")] + [block.mlp.norm]
    if not all(extra is None or isinstance(extra, nn.Identity) for extra in extras):
        return "has norms or gates inside its attention or MLP"
    return None


def _load(vit: Any, weights: Path, smooth_from: int) -> None:
    """Below `smooth_from` pixels, positions are averaged down from that size's grid."""
    grid = list(vit.patch_embed.grid_size)
    finer = [max(grid[0], smooth_from // vit.patch_embed.patch_size[0])] * 2
    try:
        state = load_state_dict(str(weights))
        if transformers_layout.matches(state):
            state = transformers_layout.to_timm(state)
            # timm would antialias from the stored grid, which these weights were not trained with.
            positions = resample_abs_pos_embed(state["pos_embed"], finer, antialias=False)
            state["pos_embed"] = resample_abs_pos_embed(positions, grid)
        else:
            state = checkpoint_filter_fn(state, vit, adapt_layer_scale=True)
        vit.load_state_dict({key: value for key, value in state.items() if not key.startswith("head.")})
    except Exception as error:  # safetensors, pickle and torch each fail in their own way
        cause = " ".join(str(error).split())[:200]
        raise MoteError(f"cannot load the backbone {weights}: {cause}. Fetch or save it again.") from error
