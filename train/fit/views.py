"""Judging from a task's photos, under the frozen backbone, which views of them to learn from."""

import logging

import numpy as np
import torch

from mote_edge.models.backbone.network import Network
from mote_edge.runtime.data.preprocessing import Framing
from mote_edge.runtime.heads.label.framing import choose_framing, differ_outside_crop
from mote_edge.runtime.heads.label.mirroring import mirror_pairs
from mote_edge.runtime.heads.label.sampling import Describe, Sample, sample_of
from mote_edge.runtime.system.types import Floats, Pixels
from mote_edge.runtime.system.wording import some
from mote_edge.train.compute import Compute
from mote_edge.train.data.checking import ClassPhotos

log = logging.getLogger(__name__)

_WIDE = 1.7


def framing_for(classes: ClassPhotos, network: Network, compute: Compute) -> Framing:
    framing = choose_framing(
        _sample(classes, network), network.backbone.preprocessing, _describer(network, compute)
    )
    if framing == "whole":
        log.info(
            "these photos need more than their central square, so this model sees every picture whole. "
            "To choose otherwise, start a model with --framing centre"
        )
    return framing


def warn_if_cropped(classes: ClassPhotos, network: Network, compute: Compute) -> None:
    """Warn if photos need more than the central square, which is all that their model sees."""
    sample, preprocessing = _sample(classes, network), network.backbone.preprocessing
    shapes = [max(each.shape[:2]) / min(each.shape[:2]) for pictures in sample for each in pictures]
    if differ_outside_crop(sample, preprocessing.kept_fraction) or (
        np.median(shapes) > _WIDE
        and choose_framing(sample, preprocessing, _describer(network, compute)) == "whole"
    ):
        log.warning(
            "these photos seem to need more than the central square, which is all that this model sees. "
            "Start another --model with --framing whole, or crop them and name them like 1.roi.jpg"
        )


def may_mirror(classes: ClassPhotos, network: Network, compute: Compute) -> bool:
    sample, names = _sample(classes, network), list(classes)
    pairs = mirror_pairs(sample, network.backbone.preprocessing, _describer(network, compute))
    if pairs:
        named = [f"{names[one]} and {names[other]}" for one, other in pairs if len(sample) == len(names)]
        log.info("no mirrored views, as %s look like mirror images", some(named, 3) or "some classes")
    return not pairs


def _sample(classes: ClassPhotos, network: Network) -> Sample:
    paths = [[photo.path for photo in photos] for photos in classes.values()]
    return sample_of(paths, network.backbone.preprocessing.size)


def _describer(network: Network, compute: Compute) -> Describe:
    def describe(pixels: Pixels) -> Floats:
        parts = torch.from_numpy(pixels).split(compute.micro_batch)
        return np.concatenate([network.features(part).descriptor for part in parts])

    return describe
