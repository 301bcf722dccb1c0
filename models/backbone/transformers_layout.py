"""Reading the ViT and DINOv2 checkpoints of `transformers`, without torch."""

import json
import math
import re
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mote_edge.models.backbone.spec import BackboneSpec
from mote_edge.models.backbone.weights import Weights
from mote_edge.runtime.system.types import Floats, Json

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


def matches(state: dict[str, Floats]) -> bool:
    return any(key.endswith("embeddings.position_embeddings") for key in state)


def transformers_weights(spec: BackboneSpec, state: dict[str, Floats], size: int, *, smooth: bool) -> Weights:
    """With `smooth`, positions are averaged down from those of the backbone's own size."""
    state = _with_timm_names(state)
    (first, *places), side = state["pos_embed"][0], size // spec.patch
    grid = np.reshape(places, (math.isqrt(len(places)), -1, len(first)))
    # These weights were trained with no antialiasing from the stored grid.
    grid = _resampled(grid, max(size, spec.default_size * smooth) // spec.patch, antialias=False)
    grid = _resampled(grid, side, antialias=True).reshape(side * side, -1)
    table = np.concatenate([state["cls_token"][0] + first, grid])
    heads = spec.arguments.get("num_heads", len(first) // 64)
    return Weights.of(state, table, heads, spec.norm_eps or 1e-6, "gelu")


def _resampled(grid: Floats, side: int, *, antialias: bool) -> Floats:
    """Resize [rows, rows, width] as torch's bicubic does: Pillow's if antialiased, else OpenCV's."""
    identity, shape = np.eye(len(grid), dtype=np.float32), (len(grid), side)
    if antialias:
        taps = np.asarray(Image.fromarray(identity).resize(shape, Image.Resampling.BICUBIC))
    else:
        taps = cv2.resize(identity, shape, interpolation=cv2.INTER_CUBIC)
    resized: Floats = np.einsum("ay,bx,yxw->abw", taps, taps, grid, optimize=True)
    return resized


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
