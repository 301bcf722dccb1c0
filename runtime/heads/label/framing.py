"""Telling from a task's photos whether the backbone needs to see more than their central square."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mote_edge.runtime.data.details import LEAST_SHARE, SIDE, changed_places, detail
from mote_edge.runtime.data.preprocessing import Framing, Preprocessing
from mote_edge.runtime.data.resizing import Whole
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.label.sampling import Describe, Sample, described, labels_of
from mote_edge.runtime.system.types import Floats, Integers, Mask, Picture

_NEARLY_SQUARE = 1.2
_VERY_WIDE = 2.2  # the crop keeps less than 40% of the long side
_SAME_SCENE = 0.85  # a correlation of pixels
_MOST_STATES = 12
_LEAST_GAIN = 0.1
_CHANCE = 2  # standard deviations


def choose_framing(sample: Sample, preprocessing: Preprocessing, describe: Describe) -> Framing:
    """Keep the centre crop, which shows an item larger and in shape, unless the photos speak against it.

    They do if the classes are states of one fixed scene that differ outside the crop, if the whole picture
    clearly tells them apart better, or if they are very wide and the crop is not clearly better.
    Square thumbnails are cut to their subject already, and have no pixels to spare, so they lose no margin.
    """
    pictures = [picture for each in sample for picture in each]
    cropped = [picture for picture in pictures if not isinstance(picture, Whole)]
    if not cropped:
        return "centre"
    if differ_outside_crop(sample, preprocessing.crop_fraction):
        return "whole"
    shape = float(np.median([max(each.shape[:2]) / min(each.shape[:2]) for each in cropped]))
    if shape < _NEARLY_SQUARE and np.median([max(each.shape[:2]) for each in cropped]) < preprocessing.size:
        return "square"
    usual: Framing = "whole" if shape > _VERY_WIDE else "centre"
    other: Framing = "centre" if usual == "whole" else "whole"
    if shape < _NEARLY_SQUARE or sum(len(each) > 1 for each in sample) < 2:
        return usual

    def right(framing: Framing) -> Mask:
        pixels = list(map(replace(preprocessing, framing=framing), pictures))
        return _right_without_itself(described(pixels, describe), labels_of(sample))

    before = right(usual)
    if before.mean() > 1 - _LEAST_GAIN:
        return usual
    after = right(other)
    won, lost = int((after & ~before).sum()), int((before & ~after).sum())
    return other if won - lost >= max(_LEAST_GAIN * len(before), _CHANCE * math.sqrt(won + lost)) else usual


def differ_outside_crop(sample: Sample, crop_fraction: float) -> bool:
    """Say whether two classes are one fixed scene but for a part that the centre crop would miss."""
    states = [(each[0], scene) for each in sample[:_MOST_STATES] if (scene := _fixed_scene(each)) is not None]
    for (picture, one), (_, other) in itertools.combinations(states, 2):
        if not isinstance(picture, Whole) and _correlation(one, other) > _SAME_SCENE:
            changed, shape = changed_places(one, other), np.array(picture.shape[:2])
            top, left = (SIDE * (1 - crop_fraction * shape.min() / shape) / 2).round().astype(int)
            inside = changed[top : SIDE - top, left : SIDE - left].sum()
            if changed.mean() >= LEAST_SHARE and inside < changed.sum() / 3:
                return True
    return False


def _fixed_scene(pictures: Sequence[Picture]) -> Picture | None:
    details = list(map(detail, pictures))
    usual = np.median(details, axis=0).astype(np.uint8)
    return usual if np.median([_correlation(usual, each) for each in details]) > _SAME_SCENE else None


def _correlation(one: Picture, other: Picture) -> float:
    first, second = (unit((each - each.mean(axis=(0, 1))).ravel()) for each in (one, other))
    return float(first @ second)


def _right_without_itself(vectors: Floats, labels: Integers) -> Mask:
    """Mark the pictures that are nearest to the mean of the others of their class."""
    vectors = unit(vectors - vectors.mean(axis=0))
    sums = np.stack([vectors[labels == label].sum(axis=0) for label in range(labels.max() + 1)])
    scores = vectors @ unit(sums).T
    scores[np.arange(len(labels)), labels] = (unit(sums[labels] - vectors) * vectors).sum(axis=1)
    return np.asarray(scores.argmax(axis=1) == labels)
