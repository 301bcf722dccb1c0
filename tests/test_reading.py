"""The default recipe's departures from the published network, against slow and plain versions."""

import math

import numpy as np
import torch
from torch.nn import functional

from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.reading import Reading
from mote_edge.runtime.encoder.colours import ColourBins
from tests.miniatures import extract_features, load_backbone, random_adapters, random_pixels, timm_tokens
from tests.test_experts import adapt

RADII = [math.hypot(row - 7.5, column - 7.5) / 16 for row in range(16) for column in range(16)]


def test_a_thinned_pass_equals_a_whole_one_in_which_dropped_tokens_are_unread(backbone):
    pixels = random_pixels(2, 128)
    vit, x = timm_tokens(backbone, pixels)
    backbone = load_backbone(backbone, 128, Reading(colours=False))
    shared = random_adapters(backbone, 1, rank=3)
    kept = torch.tensor(
        [radius < 0.25 or sum(divmod(place, 16)) % 2 == 0 for place, radius in enumerate(RADII)]
    )
    centres = []
    for index, block in enumerate(vit.blocks):
        mask, weights = torch.zeros(1, x.shape[1]), torch.exp(-0.5 * (torch.tensor(RADII) / 0.17) ** 2)
        if index >= 2:
            mask[:, 1:], weights = torch.where(kept, math.log(256 / 154), -math.inf), weights * kept
        centres.append(weights / weights.sum() @ vit.norm(x[:, 1:]))
        h = x + block.ls1(block.attn(block.norm1(x), attn_mask=mask))
        x = h + block.ls2(block.mlp(block.norm2(h))) + adapt(shared, index, h)
    features = extract_features(backbone.sharing(shared), None, pixels)
    np.testing.assert_allclose(features.class_token, vit.norm(x[:, 0]), atol=3e-5)
    np.testing.assert_allclose(features.centre_means, torch.stack(centres[1:], dim=1), atol=3e-5)


def test_without_corners_a_pass_equals_a_whole_one_in_which_they_are_unread(backbone):
    pixels = random_pixels(2, 56)
    vit, x = timm_tokens(backbone, pixels)
    kept = torch.tensor([math.hypot(row - 3, column - 3) < 3.5 for row in range(7) for column in range(7)])
    mask = torch.cat([torch.zeros(1), torch.where(kept, math.log(49 / 37), -math.inf)])[None]
    for block in vit.blocks:
        x = block(x, attn_mask=mask)
    backbone = load_backbone(backbone, 56, Reading(corners=False))
    features = extract_features(backbone, None, pixels)
    np.testing.assert_allclose(features.class_token, vit.norm(x[:, 0]), atol=3e-5)
    assert (backbone.tokens_in(0), backbone.for_routed_experts().tokens_in(0)) == (38, 50)


def test_colours_tell_hues_apart_whatever_the_brightness_and_heed_the_centre_most():
    def alike(first, second):
        rows = ColourBins(32, 384)(np.stack([first, second]).astype(np.uint8))
        np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)
        return (rows[0] @ rows[1] - 0.64) / 0.36

    orange, lime = (np.full((32, 32, 3), colour) for colour in ((240, 150, 60), (130, 200, 60)))
    in_centre, in_corner = orange.copy(), orange.copy()
    in_centre[8:24, 8:24] = in_corner[:16, :16] = lime[0, 0]
    assert alike(orange, 0.7 * orange) > 0.95
    assert alike(orange, lime) < 0.05
    assert alike(orange, in_centre) < alike(orange, in_corner) - 0.1


def test_a_small_picture_keeps_all_its_tokens(backbone):
    assert load_backbone(backbone, 120, Reading()).tokens_in(4) == 1 + 15 * 15


def test_smooth_positions_are_averages_of_the_trained_grid(dinov2):
    def grid(size, smooth):
        table = torch.tensor(Backbone(*dinov2, size, Reading(smooth_positions=smooth)).weights.table[1:])
        return table.T.reshape(-1, size // 14, size // 14)

    trained = grid(224, False)
    averages = functional.avg_pool2d(trained, 2)
    worst = [
        ((grid(112, smooth) - averages).norm(dim=0) / averages.norm(dim=0)).max() for smooth in (True, False)
    ]
    assert worst[0] < worst[1] / 2
    assert torch.equal(grid(224, True), trained)
    antialiased = functional.interpolate(trained[None], 8, mode="bicubic", antialias=True)[0]
    torch.testing.assert_close(grid(112, True), antialiased)
