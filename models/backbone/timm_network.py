"""Reading any other plain ViT, by having timm build and load it. It needs torch."""

from pathlib import Path
from typing import Any

import timm
import torch
from timm.layers import Attention, LayerNorm, Mlp, PatchEmbed
from timm.models import load_state_dict
from timm.models.vision_transformer import Block, VisionTransformer, checkpoint_filter_fn
from torch import nn

from mote_edge.models.backbone.spec import DEFAULT_BACKBONE, BackboneSpec
from mote_edge.models.backbone.weights import Activation, Weights
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats

_ACTIVATIONS: dict[str, Activation] = {"GELU": "gelu", "GELUTanh": "gelu-tanh", "QuickGELU": "quick-gelu"}


def read_state(path: Path) -> dict[str, Floats]:
    return {name: tensor.float().numpy() for name, tensor in load_state_dict(str(path)).items()}


@torch.no_grad()
def built_weights(spec: BackboneSpec, state: dict[str, Floats], size: int) -> Weights:
    vit = _create(spec, size)
    given = checkpoint_filter_fn(
        {key: torch.from_numpy(each) for key, each in state.items()}, vit, adapt_layer_scale=True
    )
    vit.load_state_dict({key: tensor for key, tensor in given.items() if not key.startswith("head.")})
    table = vit._pos_embed(torch.zeros(1, vit.patch_embed.num_patches, vit.embed_dim))[0].numpy()
    block, arrays = vit.blocks[0], {name: tensor.numpy() for name, tensor in vit.state_dict().items()}
    tanh = getattr(block.mlp.act, "approximate", None) == "tanh"
    activation = _ACTIVATIONS["GELUTanh" if tanh else type(block.mlp.act).__name__]
    return Weights.of(arrays, table, block.attn.num_heads, spec.norm_eps or block.norm1.eps, activation)


def _create(spec: BackboneSpec, size: int) -> Any:
    arguments = {**spec.arguments, "img_size": size, "num_classes": 0, "dynamic_img_size": False}
    if spec.architecture.startswith("vit_"):
        arguments["weight_init"] = "skip"  # drawing weights only to replace them takes half a second
    try:
        vit = timm.create_model(spec.architecture, pretrained=False, **arguments)
    except (RuntimeError, TypeError, AssertionError) as error:
        raise MoteError(f"timm cannot build the backbone {spec.name} at {size} px: {error}") from error
    if fault := _unsupported(vit):
        raise MoteError(f"the backbone {spec.name} {fault}. Use a plain ViT, such as {DEFAULT_BACKBONE}.")
    return vit.eval()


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
    return None if type(block.mlp.act).__name__ in _ACTIVATIONS else "does not use GELU"
