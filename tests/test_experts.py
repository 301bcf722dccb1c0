"""Experts against the method, written out the slow way."""

import numpy as np
import pytest
import torch

from mote_edge.train.fit.adapter import untrained_adapter
from tests.miniatures import (
    extract_features,
    load_backbone,
    random_adapters,
    random_pixels,
    save_backbone,
    timm_tokens,
)


def adapt(adapter, index, h):
    down, down_bias, up, up_bias = (torch.from_numpy(part[0, index]) for part in adapter)
    return 0.1 * (torch.relu(h @ down + down_bias) @ up + up_bias)


def literal_full_expert(backbone, adapter, pixels):
    vit, x = timm_tokens(backbone, pixels)
    for index, block in enumerate(vit.blocks):
        h = x + block.ls1(block.attn(block.norm1(x)))
        x = h + block.ls2(block.mlp(block.norm2(h))) + adapt(adapter, index, h)
    return vit.norm(x)[:, 0]


def test_stacked_experts_follow_the_method(backbone):
    loaded, pixels = load_backbone(backbone), random_pixels(2)
    adapters = random_adapters(loaded, 3)
    features = extract_features(loaded, adapters, pixels)
    for index in range(3):
        np.testing.assert_allclose(
            features.experts[:, index],
            literal_full_expert(backbone, adapters.part([index]), pixels),
            atol=2e-5,
        )
        assert np.abs(features.experts[:, index] - features.class_token).max() > 0.1


def test_an_untrained_expert_gives_the_class_token(backbone):
    backbone = load_backbone(backbone)
    features = extract_features(backbone, untrained_adapter(backbone, 16), random_pixels(2))
    np.testing.assert_allclose(features.experts[:, 0], features.class_token, atol=2e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {"reg_tokens": 2, "no_embed_class": True},
        {"pre_norm": True, "act_layer": "quick_gelu", "init_values": None},
        {"qkv_bias": False, "act_layer": "gelu_tanh"},
    ],
    ids=["registers", "clip", "no-bias"],
)
def test_other_vits_give_what_timm_gives(tmp_path, changes):
    folder, pixels = save_backbone(tmp_path / "vit", **changes), random_pixels(2)
    vit, x = timm_tokens(folder, pixels)
    features = extract_features(load_backbone(folder), None, pixels)
    np.testing.assert_allclose(features.class_token, vit.norm(vit.blocks(x))[:, 0], atol=2e-5)
