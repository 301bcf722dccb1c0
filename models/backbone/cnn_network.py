"""The CNN's passes in PyTorch, for training."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.cnn import MEAN, SMALL_SPREAD, SMALL_STAGES, STD, Convolution
from mote_edge.models.backbone.reading import centre_weights
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.find.passes import CNN_MAPS
from mote_edge.runtime.system.types import Arrays, Floats, Pixels


def small_pass(backbone: Backbone, pixels: Tensor, device: torch.device) -> Floats:
    """Compute what `SmallGraph` computes. `backbone` is from `Backbone.for_small_pass`."""
    assert backbone.colours is not None
    maps = _maps(backbone, pixels.to(device))
    means = (
        unit(maps[stage].flatten(2).cpu().numpy() @ centre_weights(maps[stage].shape[2], SMALL_SPREAD))
        for stage in SMALL_STAGES
    )
    return np.concatenate([*means, backbone.colours(pixels.numpy())], axis=1)[:, None]


def boxes_pass(backbone: Backbone, device: torch.device, pixels: Pixels) -> Arrays:
    """Compute what `BoxesGraph` computes."""
    maps = _maps(backbone, torch.tensor(pixels, device=device))
    return {name: unit(maps[stage].flatten(2).mT.cpu().numpy()) for name, stage in CNN_MAPS.items()}


@torch.no_grad()
def _maps(backbone: Backbone, pixels: Tensor) -> list[Tensor]:
    """Give the map after each stage, and after the last convolution."""
    assert backbone.cnn is not None
    mean, std = (torch.tensor(each, device=pixels.device) * 255 for each in (MEAN, STD))
    x, maps = _convolve(((pixels - mean) / std).permute(0, 3, 1, 2), backbone.cnn.stem), []
    for stage in backbone.cnn.stages:
        for block in stage:
            h = _convolve(_convolve(x, block.expand) if block.expand else x, block.depthwise)
            if block.excite:
                reduced = _convolve(h.mean(dim=(2, 3), keepdim=True), Convolution(block.excite[0], "relu"))
                h = h * functional.hardsigmoid(_convolve(reduced, Convolution(block.excite[1])))
            x = _convolve(h, block.project) + (x if block.residual else 0)
        maps.append(x)
    return [*maps, _convolve(x, backbone.cnn.last)]


def _convolve(x: Tensor, convolution: Convolution) -> Tensor:
    weight, bias = (torch.tensor(part, device=x.device) for part in convolution.layer)
    groups = len(bias) if convolution.depthwise else 1
    x = functional.conv2d(x, weight, bias, convolution.stride, weight.shape[2] // 2, groups=groups)
    if convolution.activation == "hard-swish":
        return functional.hardswish(x)
    return x.relu() if convolution.activation else x
