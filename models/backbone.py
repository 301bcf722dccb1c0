"""The frozen ViT.

Axis letters, here and in `experts`: B images, L blocks, N tokens, D width, H heads, E experts, R rank.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from timm.layers import Attention, LayerNorm, Mlp, PatchEmbed, resample_abs_pos_embed
from timm.models import load_state_dict
from timm.models.vision_transformer import Block, VisionTransformer, checkpoint_filter_fn
from torch import Tensor, nn

from mote_edge.models import transformers_layout
from mote_edge.models.checkpoints import DEFAULT_BACKBONE, BackboneSpec
from mote_edge.runtime.arrays import Pixels
from mote_edge.runtime.errors import MoteError
from mote_edge.runtime.preprocessing import Preprocessing

WIDE_BLOCKS = 4
"""The wide feature reads the class token after each of this many last blocks."""
LARGEST_SIZE = 1024


class FrozenPass(NamedTuple):
    class_tokens: Tensor
    """[B, WIDE_BLOCKS, D]"""
    patch_mean: Tensor
    """[B, D]"""
    context: Tensor
    """[B, L, N, D]: the normed tokens that each block's attention reads. Token experts need no more."""


class Backbone:
    """A timm ViT at one input size, with its preprocessing."""

    def __init__(self, spec: BackboneSpec, weights: Path, size: int) -> None:
        self.spec, self.weights = spec, weights
        self.preprocessing = Preprocessing(size, spec.crop_fraction, spec.mean, spec.std)
        self.vit: Any = _create(spec, size)
        _load(self.vit, weights)
        self.vit.eval().requires_grad_(False)
        self.blocks: list[Any] = list(self.vit.blocks)
        # Models that pool by averaging keep their final norm under another name.
        self.norm: Any = self.vit.fc_norm if isinstance(self.vit.norm, nn.Identity) else self.vit.norm
        self.width: int = self.vit.embed_dim
        self.tokens: int = self.vit.num_prefix_tokens + self.vit.patch_embed.num_patches

    @property
    def device(self) -> torch.device:
        return torch.device(self.norm.weight.device)

    def to(self, device: torch.device) -> Backbone:
        self.vit.to(device)
        return self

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

    @torch.no_grad()
    def run(self, pixels: Pixels | Tensor) -> FrozenPass:
        x = self.embed(pixels)
        context = x.new_empty(len(x), len(self.blocks), self.tokens, self.width)
        class_tokens = []
        for index, block in enumerate(self.blocks):
            entering = x
            context[:, index] = normed = block.norm1(x)
            x = x + block.ls1(block.attn(normed))
            if block is self.blocks[-1]:
                x = x[:, :1]
            x = x + block.ls2(block.mlp(block.norm2(x)))
            class_tokens.append(x[:, 0].clone())
        patch_mean = self.norm(entering[:, self.vit.num_prefix_tokens :]).mean(dim=1)
        return FrozenPass(self.norm(torch.stack(class_tokens[-WIDE_BLOCKS:], dim=1)), patch_mean, context)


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
    if size % patch:
        nearest = max(1, round(size / patch)) * patch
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


def _load(vit: Any, weights: Path) -> None:
    try:
        state = load_state_dict(str(weights))
        if transformers_layout.matches(state):
            state = transformers_layout.to_timm(state)
            # timm would antialias, which these weights were not trained with.
            state["pos_embed"] = resample_abs_pos_embed(
                state["pos_embed"], list(vit.patch_embed.grid_size), antialias=False
            )
        else:
            state = checkpoint_filter_fn(state, vit, adapt_layer_scale=True)
        vit.load_state_dict({key: value for key, value in state.items() if not key.startswith("head.")})
    except Exception as error:  # safetensors, pickle and torch each fail in their own way
        cause = " ".join(str(error).split())[:200]
        raise MoteError(f"cannot load the backbone {weights}: {cause}. Fetch or save it again.") from error
