"""Which of a class's examples look least like it, and so may have been taught by mistake."""

from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.device_catalogue import DeviceClass
from mote_edge.runtime.classes.examples import LABEL, Example
from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.encoder.features import squared_distances
from mote_edge.runtime.heads.label.head import Learned
from mote_edge.runtime.heads.label.summaries import photos_of
from mote_edge.runtime.system.types import Floats, Integers

_NEARER = 0.6
"""A photo looks like another class if its squared distance to that is under this share of that to its own."""
_FURTHER = 3.3
"""It is unlike its class if its two nearest fellows are this many times as far as its prototype usually is.

On groceries, each of the two names at most 1% of the right photos.
"""
_FELLOWS = 1000
_FEWEST = 3


class OddExample(NamedTuple):
    example: Example
    oddness: float
    """Above 1, it is worth a look."""
    doubt: str | None
    """Such as "looks like pear, not apple"."""
    like: str | None = None
    """The other class that it looks like."""


def odd_examples(device: Device, learned: Learned, owner: DeviceClass) -> list[OddExample]:
    """List a class's examples that have features, the oddest first."""
    examples, descriptors = list[Example](), []
    for lesson in owner.lessons:
        features = device.store.features(lesson, device.label_head.space.key, lesson.examples_for(LABEL))
        examples += [each for each in lesson.examples if each.id in features]
        descriptors += [photos_of(list(features.values())).descriptor] if features else []
    stats = learned.stats
    if not examples or stats is None or owner.name not in stats.labels:
        return [OddExample(each, 0, None) for each in examples]
    own = stats.class_of_cluster == stats.labels.index(owner.name)
    scores, rivals = oddness(
        np.concatenate(descriptors), stats.clusters.descriptor.means, stats.clusters.counts, own
    )
    found = []
    for each, score, rival in zip(examples, scores.tolist(), rivals.tolist(), strict=True):
        like = stats.labels[stats.class_of_cluster[rival]] if rival >= 0 else None
        doubt = f"looks like {like}, not {owner.name}" if like else f"is unlike the rest of {owner.name}"
        found.append(OddExample(each, score, doubt if score > 1 else None, like))
    return sorted(found, key=lambda each: -each.oddness)


def oddness(
    descriptors: Floats, prototypes: Floats, counts: Integers, own: Integers
) -> tuple[Floats, Integers]:
    """Score one class's examples, and give the other class's prototype that each looks like, or -1."""
    apart = squared_distances(descriptors, prototypes)
    if counts[own].sum() < _FEWEST:
        return np.zeros(len(apart)), np.full(len(apart), -1)
    # An example has drawn its own prototype toward itself.
    to_own = (apart[:, own] * (counts[own] / np.maximum(counts[own] - 1, 1)) ** 2).min(axis=1)
    apart[:, own] = np.inf
    like_another = _NEARER * to_own / (apart.min(axis=1) + 1e-6)
    unlike_own = np.zeros(len(apart))
    if len(apart) >= _FEWEST:
        fellows = np.array(spread(range(len(apart)), _FELLOWS))
        between = squared_distances(descriptors, descriptors[fellows])
        between[fellows, np.arange(len(fellows))] = np.inf
        unlike_own = np.partition(between, 1)[:, :2].mean(axis=1) / (_FURTHER * np.median(to_own) + 1e-6)
    return np.maximum(like_another, unlike_own), np.where(like_another > 1, apart.argmin(axis=1), -1)
