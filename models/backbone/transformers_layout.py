"""Reading the ViT and DINOv2 checkpoints of `transformers`, which timm does not convert."""

from __future__ import annotations

import json
import re
from pathlib import Path

import torch
from torch import Tensor

from mote_edge.runtime.store.manifest import Json

_RENAMES = (
    (r"^(vit|dinov2)\.", ""),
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


def matches(state: dict[str, Tensor]) -> bool:
    return any(key.endswith("embeddings.position_embeddings") for key in state)


def to_timm(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename the weights, and join each block's query, key and value."""
    renamed = {}
    for key, tensor in state.items():
        for pattern, replacement in _RENAMES:
            key = re.sub(pattern, replacement, key)
        if not key.startswith(_UNUSED):
            renamed[key] = tensor
    for key in [key for key in renamed if ".query." in key]:
        parts = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = torch.cat(parts)
    return renamed


def describe(config: Json, preprocessor_file: Path) -> Json:
    """Translate a config.json into the fields of a `BackboneSpec`."""
    preprocessor = dict(_NORMALISATION[config["model_type"]])
    if preprocessor_file.is_file():
        preprocessor.update(json.loads(preprocessor_file.read_bytes()))
    if config["hidden_act"] != "gelu" or config.get("use_swiglu_ffn"):
        raise ValueError("its MLP does not use GELU")
    dinov2 = config["model_type"] == "dinov2"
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
