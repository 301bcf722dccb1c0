"""The frozen ViT at one input size, as arrays. `network` runs it in PyTorch; `export` writes it as ONNX."""

from __future__ import annotations

import copy
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from mote_edge.models.backbone import timm_layout, transformers_layout
from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.cnn import Cnn
from mote_edge.models.backbone.reading import (
    LEAST_FINE_SIDE,
    PLAIN,
    Reading,
    Thinning,
    centre_blocks,
    centre_weights,
    thinning_of,
    without_corners,
)
from mote_edge.models.backbone.spec import BackboneSpec
from mote_edge.models.backbone.weights import Weights
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.encoder.colours import ColourBins
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats

WIDE_BLOCKS = 4
"""The wide feature reads the class token after each of this many last blocks."""
LARGEST_SIZE = 1024
_SMALL_COLOURS = 19 * 19 + 1


class Backbone:
    """A checkpoint's weights, and which tokens go through each block, for one size of picture."""

    def __init__(
        self,
        spec: BackboneSpec,
        file: Path,
        size: int,
        reading: Reading = PLAIN,
        cnn_file: Path | None = None,
    ) -> None:
        if not 0 < size <= LARGEST_SIZE:
            raise MoteError(f"--size {size} is outside 1 to {LARGEST_SIZE}. Try --size {spec.default_size}.")
        if size != (nearest := spec.nearest_size(size)):
            raise MoteError(
                f"--size {size} is no multiple of {spec.name}'s {spec.patch} px patch. Try {nearest}."
            )
        self.spec, self.file, self.reading = spec, file, reading
        self.preprocessing = Preprocessing(size, spec.crop_fraction, spec.mean, spec.std, reading.framing)
        self.weights = _load(spec, file, size, reading)
        self.cnn_file, self.cnn = cnn_file, Cnn.read(cnn_file) if cnn_file else None
        """The small network that goes with the ViT, if there is one."""
        self.shared: Adapters | None = None
        """One adapter on every token, which all experts build on."""
        self.tokens, self.width = map(int, self.weights.table.shape)
        self.depth, self.side = len(self.weights.blocks), size // spec.patch
        self.prefix_tokens = self.tokens - self.side**2
        self.thinning = thinning_of(self.side, self.prefix_tokens, self.depth) if reading.thinning else None
        if not reading.corners:
            self.thinning = without_corners(self.side, self.prefix_tokens)
        self.colours = ColourBins(size, self.width) if reading.colours and reading.centre_means else None
        self.centre_blocks = centre_blocks(self.depth)[bool(self.colours) :] if reading.centre_means else []

    def sharing(self, adapter: Adapters | None) -> Backbone:
        """Give the same weights with another shared adapter."""
        other = copy.copy(self)
        other.shared = adapter
        return other

    def plain(self, side: int) -> Backbone:
        """Give the same backbone on another grid, with no thinning and no shared adapter."""
        return Backbone(self.spec, self.file, side * self.spec.patch)

    def for_cnn(self, size: int) -> Backbone:
        """Give this backbone with another size of picture, for a pass that reads only its CNN."""
        other = copy.copy(self)
        other.preprocessing = replace(self.preprocessing, size=size)
        return other

    def for_small_pass(self) -> Backbone | None:
        """Give what the cascade's first stage reads, if there is one."""
        if not (self.reading.cascade and self.reading.centre_means and self.cnn):
            return None
        other = self.for_cnn(self.reading.small_size)
        other.colours = ColourBins(self.reading.small_size, _SMALL_COLOURS)
        return other

    @property
    def fits_halved(self) -> bool:
        """Whether the shared adapter is trained on pictures of half the size."""
        return self.reading.cascade and self.reading.centre_means and self.side >= LEAST_FINE_SIDE

    def halved(self) -> Backbone:
        """Give this backbone at half its size, or itself if its grid is too coarse to halve."""
        if self.side < LEAST_FINE_SIDE:
            return self
        reading = replace(self.reading, thinning=False, cascade=False)
        return Backbone(self.spec, self.file, self.side // 2 * self.spec.patch, reading).sharing(self.shared)

    def for_routed_experts(self) -> Backbone:
        """Give the halved backbone on the whole picture, as what tells classes apart may lie at its edge."""
        other = copy.copy(self.halved())
        other.reading, other.thinning = replace(other.reading, framing="whole", corners=True), None
        other.preprocessing = replace(other.preprocessing, framing="whole")
        return other

    def thinning_in(self, index: int) -> Thinning | None:
        return self.thinning if self.thinning and index >= self.thinning.block else None

    def tokens_in(self, index: int) -> int:
        return len(thinning.kept) if (thinning := self.thinning_in(index)) else self.tokens

    def kept_after(self, index: int) -> list[int] | None:
        """List the tokens that go on from a block, unless all do. From the last, only the class token."""
        if index == self.depth - 1:
            return [0]
        return self.kept_from(index + 1)

    def kept_from(self, index: int) -> list[int] | None:
        """List the tokens that a block reads, if it is the first to read fewer than all."""
        return self.thinning.kept.tolist() if self.thinning and self.thinning.block == index else None

    def patch_weights(self, index: int, *, centred: bool) -> Floats:
        """Give the weights of a mean of the image tokens that enter a block."""
        weights = centre_weights(self.side) if centred else np.ones(self.side**2, np.float32)
        if thinning := self.thinning_in(index):
            weights = weights[thinning.kept[self.prefix_tokens :] - self.prefix_tokens]
        return np.asarray(weights / weights.sum())


def _load(spec: BackboneSpec, file: Path, size: int, reading: Reading) -> Weights:
    try:
        state = _read_state(file)
        if transformers_layout.matches(state):
            return transformers_layout.transformers_weights(
                spec, state, size, smooth=reading.smooth_positions
            )
        if timm_layout.matches(spec, state):
            return timm_layout.timm_weights(spec, state, size)
        from mote_edge.models.backbone.timm_network import built_weights

        return built_weights(spec, state, size)
    except (MoteError, ImportError):
        raise
    except Exception as error:  # safetensors, pickle and torch each fail in their own way
        cause = " ".join(str(error).split())[:200]
        raise MoteError(f"cannot load the backbone {file}: {cause}. Fetch or save it again.") from error


def _read_state(file: Path) -> dict[str, Floats]:
    if file.suffix == ".safetensors":
        with suppress(TypeError):  # numpy has no bf16
            return {
                name: np.asarray(each, np.float32) for name, each in safetensors.numpy.load_file(file).items()
            }
    from mote_edge.models.backbone.timm_network import read_state

    return read_state(file)
