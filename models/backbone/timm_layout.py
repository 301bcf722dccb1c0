"""Reading the usual ViT, DeiT, DINOv2 and CLIP checkpoints of timm, without torch."""

import math
import re

import numpy as np

from mote_edge.models.backbone.positions import resampled
from mote_edge.models.backbone.spec import BackboneSpec
from mote_edge.models.backbone.weights import Weights
from mote_edge.runtime.system.types import Floats, Json

_ARCHITECTURES = re.compile(
    r"(vit|deit3?)_(tiny|small|medium|base|large|huge)_patch\d+_((clip_(quickgelu_)?)?\d+|(reg4_)?dinov2)"
)
"""Weights do not show all that a network does, such as rotating its queries. These do nothing of the kind."""
_ARGUMENTS = {"img_size", "patch_size", "embed_dim", "depth", "num_heads", "mlp_ratio", "init_values"}
_ARGUMENTS |= {"in_chans", "num_classes", "global_pool"}
_NAMES = re.compile(
    r"(cls|reg)_token|pos_embed|(patch_embed\.proj|norm_pre|norm|fc_norm|head)\.(weight|bias)"
    r"|blocks\.\d+\.((norm[12]|attn\.(qkv|proj)|mlp\.fc[12])\.(weight|bias)|ls[12]\.gamma)"
)
_HEAD_WIDTH, _MOST_HEADS = 64, 16


def matches(spec: BackboneSpec, state: dict[str, Floats]) -> bool:
    known = _ARCHITECTURES.fullmatch(spec.architecture) and spec.arguments.keys() <= _ARGUMENTS
    if not (known and all(map(_NAMES.fullmatch, state))):
        return False
    return bool(state["patch_embed.proj.weight"].shape[-1] == spec.patch)


def timm_weights(spec: BackboneSpec, state: dict[str, Floats], size: int) -> Weights:
    prefix = np.concatenate([state[name][0] for name in ("cls_token", "reg_token") if name in state])
    places, width = state["pos_embed"][0], prefix.shape[1]
    if math.isqrt(len(places)) ** 2 != len(places):  # the class token and any registers have positions too
        prefix, places = prefix + places[: len(prefix)], places[len(prefix) :]
    table = np.concatenate([prefix, resampled(places, size // spec.patch, antialias=True)])
    heads = spec.arguments.get("num_heads", min(_MOST_HEADS, width // _HEAD_WIDTH))
    eps = spec.norm_eps or (1e-5 if "clip" in spec.architecture else 1e-6)
    return Weights.of(state, table, heads, eps, "quick-gelu" if "quickgelu" in spec.architecture else "gelu")


def describe(config: Json) -> Json:
    """Translate a config.json into the fields of a `BackboneSpec`."""
    architecture = config["architecture"]
    if not re.match("(test_|flexi)?vit|deit|eva_large", architecture):
        raise ValueError(f"it is a {architecture}")
    pretrained, arguments = config["pretrained_cfg"], config.get("model_args", {})
    size = int(np.max(arguments.get("img_size", pretrained["input_size"][-1])))
    return {
        "architecture": architecture,
        "arguments": arguments,
        "mean": tuple(pretrained["mean"]),
        "std": tuple(pretrained["std"]),
        "crop_fraction": min(1.0, pretrained.get("crop_pct", 0.875)),
        "default_size": min(size, 224) if "dinov2" in architecture else size,
    }
