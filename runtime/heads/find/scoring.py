"""How well things were found: F1, mean average precision, and pictures that are wholly right."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.boxes import overlaps
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.system.types import Floats, Mask

_OVERLAP = 0.5
_MOST_RANKED = 100
"""Of one class in one picture, as in COCO."""


class Marked(NamedTuple):
    """One picture's answers beside its truth. A true box that is not `hit` is a miss."""

    found: Objects
    right: Mask
    names: Sequence[str]
    hit: Mask


class Figures(NamedTuple):
    f1: float
    map50: float | None
    """None if there is no true box."""
    exact: float
    """The share of pictures in which the labels found are the true ones, as many of each."""
    objects: int


@dataclass(frozen=True)
class Scores:
    overall: Figures
    classes: dict[str, Figures]
    """A class's `exact` is over the pictures in which it is, or is found."""


def mark(found: Objects, boxes: Floats, names: Sequence[str]) -> Marked:
    """Match as COCO does: the surest answer first, each to the free box of its class that it fits best."""
    fits, right, hit = overlaps(found.boxes, boxes), np.zeros(len(found), bool), np.zeros(len(names), bool)
    for index in np.argsort([-each.confidence for each in found], kind="stable"):
        free = fits[index] * ~hit * np.array([name == found[index].label for name in names], bool)
        if free.max(initial=0) >= _OVERLAP:
            right[index] = hit[len(free) - 1 - free[::-1].argmax()] = True
    return Marked(found, right, names, hit)


def score(pictures: Sequence[Marked]) -> Scores:
    """An unknown object is no answer: it is never wrong, and its true box is missed."""
    true = [Counter(each.names) for each in pictures]
    said = [Counter(thing.label for thing in each.found if thing.label is not None) for each in pictures]
    classes = {}
    for name in sorted(set[str]().union(*true, *said)):
        ranked = [_ranked(each, name) for each in pictures]
        counts = [(t[name], s[name]) for t, s in zip(true, said, strict=True) if t[name] or s[name]]
        objects, answers = map(sum, zip(*counts, strict=True))
        best = sorted((pair for each in ranked for pair in each[:_MOST_RANKED]), key=lambda pair: -pair[0])
        classes[name] = Figures(
            2 * sum(right for each in ranked for _, right in each) / (objects + answers),
            _average_precision([right for _, right in best], objects) if objects else None,
            float(np.mean([t == s for t, s in counts])),
            objects,
        )
    objects, answers = (sum(each.total() for each in counters) for counters in (true, said))
    precisions = [each.map50 for each in classes.values() if each.map50 is not None]
    overall = Figures(
        2 * sum(int(each.right.sum()) for each in pictures) / (objects + answers) if classes else 1.0,
        float(np.mean(precisions)) if precisions else None,
        sum(t == s for t, s in zip(true, said, strict=True)) / max(len(pictures), 1),
        objects,
    )
    return Scores(overall, classes)


def _ranked(picture: Marked, name: str) -> list[tuple[float, bool]]:
    pairs = zip(picture.found, picture.right.tolist(), strict=True)
    return sorted(((t.confidence, right) for t, right in pairs if t.label == name), key=lambda pair: -pair[0])


def _average_precision(right: Sequence[bool], objects: int) -> float:
    """The best precision at or past each of 101 recalls."""
    hits = np.cumsum(right)
    best = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.append(best, 0)[np.searchsorted(hits / objects, np.linspace(0, 1, 101))].mean())
