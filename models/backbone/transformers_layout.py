"""Reading the ViT and DINOv2 checkpoints of `transformers`, without torch."""

import json
import re
from pathlib import Path

import numpy as np

from mote_edge.models.backbone.positions import resampled
from mote_edge.models.backbone.spec import BackboneSpec
from mote_edge.models.backbone.weights import Weights
from mote_edge.runtime.system.types import Floats, Json

_RENAMES = (
    (r"^(vit|dinov2|dinov2_with_registers)\.", ""),
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^layernorm\.", "norm."),
    (r"^encoder\.layer\.", "blocks."),
    (r"\.layernorm_before\.", ".norm1."),
    (r"\.layernorm_after\.", ".norm2."),
    (r"\.attention\.output\.dense\.", ".attn.proj."),
    (r"\.attention\.attention\.", ".attn."),
    (r"\.intermediate\.dense\.", ".mlp.fc1."),
    (r"\.output\.dense\.", ".mlp.fc2."),
    (r"\.layer_scale(\d)\.lambda1", r".ls\1.gamma"),
)
_UNUSED = ("embeddings.mask_token", "pooler.", "classifier.")
_NORMALISATION = {
    "vit": {"image_mean": (0.5, 0.5, 0.5), "image_std": (0.5, 0.5, 0.5)},
    "dinov2": {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)},
}


def matches(state: dict[str, Floats]) -> bool:
    return any(key.endswith("embeddings.position_embeddings") for key in state)


def transformers_weights(spec: BackboneSpec, state: dict[str, Floats], size: int, *, smooth: bool) -> Weights:
    """With `smooth`, positions are averaged down from those of the backbone's own size."""
    state = _with_timm_names(state)
    places, registers = state["pos_embed"][0], state.get("embeddings.register_tokens", ())
    prefix = np.concatenate([state["cls_token"][0] + places[0], *registers])
    # Only the models that have registers were trained with antialiasing from the stored grid.
    trained = max(size, spec.default_size * smooth) // spec.patch
    grid = resampled(places[1:], trained, antialias=len(prefix) > 1)
    table = np.concatenate([prefix, resampled(grid, size // spec.patch, antialias=True)])
    heads = spec.arguments.get("num_heads", table.shape[1] // 64)
    return Weights.of(state, table, heads, spec.norm_eps or 1e-6, "gelu")


def _with_timm_names(state: dict[str, Floats]) -> dict[str, Floats]:
    """Rename the weights, and join each block's query, key and value."""
    renamed = {}
    for key, tensor in state.items():
        for pattern, replacement in _RENAMES:
            key = re.sub(pattern, replacement, key)
        if not key.startswith(_UNUSED):
            renamed[key] = tensor
    for key in [key for key in renamed if ".query." in key]:
        parts = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = np.concatenate(parts)
    return renamed


def describe(config: Json, preprocessor_file: Path) -> Json:
    """Translate a config.json into the fields of a `BackboneSpec`."""
    family = str(config["model_type"]).removesuffix("_with_registers")
    if family not in _NORMALISATION:
        raise ValueError(f"it is a {family}")
    preprocessor = dict(_NORMALISATION[family])
    if preprocessor_file.is_file():
        preprocessor.update(json.loads(preprocessor_file.read_bytes()))
    if config["hidden_act"] != "gelu" or config.get("use_swiglu_ffn"):
        raise ValueError("its MLP is gated, or does not use GELU")
    dinov2 = family == "dinov2"
    return {
        "architecture": "vit_base_patch16_224",
        "arguments": {
            "patch_size": config["patch_size"],
            "embed_dim": config["hidden_size"],
            "depth": config["num_hidden_layers"],
            "num_heads": config["num_attention_heads"],
            "mlp_ratio": config["mlp_ratio"]
            if dinov2
            else config["intermediate_size"] / config["hidden_size"],
            "qkv_bias": config.get("qkv_bias", True),
            "init_values": 1.0 if dinov2 else None,
        },
        "norm_eps": config["layer_norm_eps"],
        "mean": tuple(preprocessor["image_mean"]),
        "std": tuple(preprocessor["image_std"]),
        "crop_fraction": 0.875,
        "default_size": min(config["image_size"], 224) if dinov2 else config["image_size"],
    }
