"""Counting right answers, for training's reports, experiments and `eval` alike."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from mote_edge.runtime.encoder.features import Features, some_images
from mote_edge.runtime.heads.label.rules import Scorer
from mote_edge.runtime.system.types import Integers, Mask

_Class = TypeVar("_Class", bound=Hashable)
_SCORED_AT_ONCE = 256


@dataclass(frozen=True)
class ClassResult:
    images: int
    accuracy: float


class Tally(Generic[_Class]):
    """How many photos of each class got the right answer."""

    def __init__(self, truths_and_answers: Iterable[tuple[_Class, _Class]]) -> None:
        self.images: Counter[_Class] = Counter()
        self.right: Counter[_Class] = Counter()
        for truth, answer in truths_and_answers:
            self.images[truth] += 1
            self.right[truth] += bool(answer == truth)

    def among(self, classes: Iterable[_Class]) -> float:
        """Give the accuracy on the photos of some classes."""
        chosen = set(classes)
        return sum(self.right[each] for each in chosen) / sum(self.images[each] for each in chosen)

    @property
    def accuracy(self) -> float:
        return self.among(self.images)

    @property
    def per_class(self) -> dict[_Class, ClassResult]:
        return {each: ClassResult(images, self.among([each])) for each, images in self.images.items()}


def best_classes(score: Scorer, features: Features) -> tuple[Integers, Mask]:
    """Give the best class of any number of images, and the experts that were kept for each."""
    answers, kept = [], []
    for start in range(0, len(features.experts), _SCORED_AT_ONCE):
        scored = score(some_images(features, slice(start, start + _SCORED_AT_ONCE)))
        answers.append(scored.scores.argmax(axis=1))
        kept.append(scored.kept)
    return np.concatenate(answers), np.concatenate(kept)
