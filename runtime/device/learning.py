"""From one class's pictures to what a layer stores of them."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.statistics import Moments, Statistics
from mote_edge.runtime.data.duplicates import Signature, signature
from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.device.views import further_views
from mote_edge.runtime.encoder.encoder import Encoder
from mote_edge.runtime.encoder.features import Features, join_features, some_images
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Floats, Picture

PHOTOS_A_BATCH = 256
_DIRECTIONS = 16
_SAMPLES = 8
_SAMPLE = "sample."
_KEPT_PICTURES = 24
_KEPT_SIDE = 256


class TaughtPhoto(NamedTuple):
    hash: int
    signature: Signature
    features: Features
    """Of the photo, and then of its further views."""


@dataclass(frozen=True)
class Describer:
    """Runs pictures through one bundle's graph."""

    bundle: Bundle
    runners: Encoder

    def photos(
        self, pictures: Sequence[tuple[int, Picture]], expert: int, *, views: bool = True
    ) -> Iterator[TaughtPhoto]:
        """Describe a batch, each picture of which comes with its `picture_hash`.

        Of routed experts, only the class's own `expert` is run. -1 is none.
        """
        size = self.bundle.preprocessing.size
        for key, picture in pictures:
            every = [picture, *(further_views(picture, len(pictures), size) if views else ())]
            outputs = join_arrays([self._outputs(view, expert) for view in every])
            blank = 1 if self.bundle.routed else 1 + self.bundle.rule.method.universal
            yield TaughtPhoto(key, signature(picture), Features.of(outputs, blank))

    def _outputs(self, picture: Picture, expert: int) -> Arrays:
        pixels = self.bundle.preprocessing(picture)[None]
        outputs = self.runners.full(pixels)
        if self.runners.has_small:
            outputs["small"] = self.runners.small(pixels)
        if self.bundle.routed and expert >= 0:
            outputs["experts"] = self.runners.experts([picture], np.array([expert]))[:, None]
        return outputs


def picture_hash(picture: Picture) -> int:
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(picture).data).digest()[:8], "little")


def batch_arrays(
    photos: Sequence[TaughtPhoto], expert_weights: Callable[[Floats], Floats], *, every_sample: bool = False
) -> Arrays:
    """Give a batch's row, its photos' hashes, and the features of a few photos.

    `expert_weights` weighs the experts for the class, given its [experts, width] means.
    """
    plain = join_features([some_images(photo.features, slice(1)) for photo in photos])
    every = join_features([photo.features for photo in photos])
    blend = np.einsum("e,iew->iw", expert_weights(every.experts.mean(axis=0)), every.experts)
    row = Statistics.of_class(0, every._replace(experts=blend[:, None]), _DIRECTIONS)
    # Confidence rests on how plain photos differ.
    row = replace(row, counts=np.array([len(photos)]), class_token=Moments.of_class(plain.class_token, 0))
    if row.small and plain.small is not None:
        row = replace(row, small=replace(row.small, class_token=Moments.of_class(plain.small[:, 0], 0)))
    samples = {
        _SAMPLE + name: part[: None if every_sample else _SAMPLES].astype(np.float16)
        for name, part in plain.arrays().items()
    }
    del samples[f"{_SAMPLE}experts"]
    return {**row.to_arrays(), **samples, "hashes": np.array([photo.hash for photo in photos], np.uint64)}


def samples_of(arrays: Arrays, experts: int = 1) -> Features:
    parts = {
        key.removeprefix(_SAMPLE): part.astype(np.float32) for key, part in arrays.items() if _SAMPLE in key
    }
    return Features.of(parts, experts)


def sample_descriptors(arrays: Arrays, *, small: bool) -> Floats:
    samples = samples_of(arrays)
    return (Features.of_small_pass(np.asarray(samples.small)) if small else samples).descriptor


def kept_pictures(pictures: Sequence[tuple[int, Picture]]) -> list[bytes]:
    return [_kept(picture) for _, picture in pictures[:_KEPT_PICTURES]]


def _kept(picture: Picture) -> bytes:
    height, width = picture.shape[:2]
    side = min(_KEPT_SIDE, max(1, 4 * _KEPT_SIDE * min(height, width) // max(height, width)))
    return as_jpeg(shrink(picture, side).view(type(picture)))
