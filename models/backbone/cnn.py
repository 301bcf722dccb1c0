"""The small convolutional network that runs before the ViT: timm's MobileNetV3, frozen, as arrays."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import safetensors.numpy

from mote_edge.models.backbone.weights import Affine
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SMALL_STAGES, SMALL_SPREAD = (2, 3, 4, 5, 6), 0.25
"""The small pass gives a mean of each of these maps, weighted toward the centre by a Gaussian this wide."""
_STRIDES = (1, 2, 2, 2, 1, 2)
"""Of the first block of each stage."""
_RELU_STAGES = 3
_NORM_EPS = 1e-5


class Convolution(NamedTuple):
    """With its batch norm folded in."""

    layer: Affine
    activation: Literal["relu", "hard-swish"] | None = None
    stride: int = 1

    @property
    def depthwise(self) -> bool:
        return bool(self.layer.weight.shape[1] == 1)


class InvertedResidual(NamedTuple):
    expand: Convolution | None
    depthwise: Convolution
    excite: tuple[Affine, Affine] | None
    """Squeeze and excitation: two layers that weigh the channels by their means."""
    project: Convolution

    @property
    def residual(self) -> bool:
        inputs = self.expand.layer.weight.shape[1] if self.expand else len(self.depthwise.layer.bias)
        return self.depthwise.stride == 1 and inputs == len(self.project.layer.bias)


class Cnn(NamedTuple):
    stem: Convolution
    stages: tuple[tuple[InvertedResidual, ...], ...]
    """Their maps have the strides 2, 4, 8, 16, 16 and 32."""
    last: Convolution

    @classmethod
    def read(cls, file: Path) -> Cnn:
        try:
            state = safetensors.numpy.load_file(file)
            stages = tuple(_stage(state, index) for index in range(len(_STRIDES)))
            stem = Convolution(_folded(state, "conv_stem", "bn1"), "hard-swish", 2)
            last = Convolution(_folded(state, "blocks.6.0.conv", "blocks.6.0.bn1"), "hard-swish")
        except (KeyError, ValueError, TypeError, safetensors.SafetensorError) as error:
            raise MoteError(f"{file} is not timm's MobileNetV3-Large ({error!r}). Fetch it again.") from error
        return cls(stem, stages, last)


def _stage(state: Mapping[str, Floats], index: int) -> tuple[InvertedResidual, ...]:
    names = (f"blocks.{index}.{place}." for place in itertools.count())
    present = itertools.takewhile(lambda name: f"{name}conv_dw.weight" in state, names)
    activation: Literal["relu", "hard-swish"] = "relu" if index < _RELU_STAGES else "hard-swish"
    blocks: list[InvertedResidual] = []
    for name in present:
        convolutions = ("conv_pw", "conv_dw", "conv_pwl") if index else ("conv_dw", "conv_pw")
        *expand, depthwise, project = (
            _folded(state, name + each, f"{name}bn{place}") for place, each in enumerate(convolutions, 1)
        )
        excite = None
        if f"{name}se.conv_reduce.weight" in state:
            reduce, restore = (f"{name}se.conv_{each}" for each in ("reduce", "expand"))
            excite = _plain(state, reduce), _plain(state, restore)
        blocks.append(
            InvertedResidual(
                Convolution(expand[0], activation) if expand else None,
                Convolution(depthwise, activation, 1 if blocks else _STRIDES[index]),
                excite,
                Convolution(project),
            )
        )
    if not blocks:
        raise KeyError(f"blocks.{index}")
    return tuple(blocks)


def _plain(state: Mapping[str, Floats], name: str) -> Affine:
    return Affine(*(state[f"{name}.{part}"].astype(np.float32) for part in ("weight", "bias")))


def _folded(state: Mapping[str, Floats], convolution: str, norm: str) -> Affine:
    scale, shift = _plain(state, norm)
    gain = scale / np.sqrt(state[f"{norm}.running_var"].astype(np.float32) + np.float32(_NORM_EPS))
    weight = state[f"{convolution}.weight"].astype(np.float32) * gain[:, None, None, None]
    return Affine(weight, shift - gain * state[f"{norm}.running_mean"].astype(np.float32))
