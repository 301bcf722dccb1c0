"""From features to the answer for each picture."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from threadpoolctl import ThreadpoolController

from mote_edge.runtime.arrays import Floats
from mote_edge.runtime.bundle.catalogue import classes_of, expert_of_class
from mote_edge.runtime.bundle.format import Bundle
from mote_edge.runtime.decisions.features import Features

TOP = 5


@dataclass(frozen=True)
class Candidate:
    """A class, and its share of the confidence."""

    label: str
    confidence: float


@dataclass(frozen=True)
class Prediction:
    """The answer for one picture. `label`, `class_id` and `task` are None unless `state` is "known"."""

    label: str | None
    state: Literal["known", "unknown", "empty"]
    class_id: int | None
    confidence: float
    task: str | None
    top: tuple[Candidate, ...]
    """The best five classes, or all if there are fewer."""
    experts: tuple[str, ...] = ()
    """The tasks whose experts were kept."""


@dataclass(frozen=True)
class Choices:
    """What one device may decide otherwise than its bundle."""


class Decider:
    def __init__(self, bundle: Bundle, choices: Choices) -> None:
        self.classes = classes_of(bundle.tasks)
        self._rule = bundle.rule
        self._score = bundle.rule.scorer(bundle.statistics(), expert_of_class(bundle.tasks))
        self._blas = ThreadpoolController().select(user_api="blas")

    def decide(self, features: Features) -> list[Prediction]:
        # numpy's threads go on spinning after a product, which doubled the next frame's time on two cores.
        with self._blas.limit(limits=1):
            scores = self._score(features)
        return [self._predict(row) for row in self._rule.confidences(scores)]

    def _predict(self, confidences: Floats) -> Prediction:
        order = np.argsort(-confidences, kind="stable")[:TOP]
        top = tuple(Candidate(self.classes[index][0].name, float(confidences[index])) for index in order)
        best, task = self.classes[order[0]]
        return Prediction(best.name, "known", best.id, top[0].confidence, task.name, top)
