"""Both kinds of expert against the method, written out the slow way."""

import numpy as np
import pytest
import torch

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.experts import extract_features
from tests.miniatures import load_backbone, random_adapters, random_pixels


def adapt(adapter, index, h):
    down, down_bias, up, up_bias = (tensor[0, index] for tensor in adapter)
    return 0.1 * (torch.relu(h @ down + down_bias) @ up + up_bias)


def literal_full_expert(backbone, adapter, pixels):
    x = backbone.embed(pixels)
    for index, block in enumerate(backbone.blocks):
        h = x + block.ls1(block.attn(block.norm1(x)))
        x = h + block.ls2(block.mlp(block.norm2(h))) + adapt(adapter, index, h)
    return backbone.norm(x)[:, 0]


def literal_token_expert(backbone, adapter, pixels):
    """A copy of the class token at the end, which no token may attend to."""
    x = backbone.embed(pixels)
    x = torch.cat([x, x[:, :1]], dim=1)
    mask = torch.zeros(x.shape[1], x.shape[1])
    mask[:, -1] = -torch.inf
    for index, block in enumerate(backbone.blocks):
        h = x + block.ls1(block.attn(block.norm1(x), attn_mask=mask))
        x = h + block.ls2(block.mlp(block.norm2(h)))
        x[:, -1] += adapt(adapter, index, h[:, -1])
    return backbone.norm(x)[:, -1]


@pytest.mark.parametrize(
    ("kind", "literal"), [("token", literal_token_expert), ("full", literal_full_expert)]
)
def test_stacked_experts_follow_the_method(backbone, kind, literal):
    backbone, pixels = load_backbone(backbone), random_pixels(2)
    adapters = random_adapters(backbone, 3)
    features = extract_features(backbone, kind, adapters, pixels)
    for index in range(3):
        np.testing.assert_allclose(
            features.experts[:, index], literal(backbone, adapters.expert(index), pixels), atol=2e-5
        )
        assert np.abs(features.experts[:, index] - features.class_token).max() > 0.1


@pytest.mark.parametrize("kind", ["token", "full"])
def test_an_untrained_expert_gives_the_class_token(backbone, kind):
    features = extract_features(
        load_backbone(backbone), kind, Adapters.untrained(5, 64, 16), random_pixels(2)
    )
    np.testing.assert_allclose(features.experts[:, 0], features.class_token, atol=2e-5)
