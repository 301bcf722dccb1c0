"""From features to the answer for each picture."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np
from threadpoolctl import ThreadpoolController

from mote_edge.runtime.arrays import Floats, Mask
from mote_edge.runtime.bundle.catalogue import classes_of, with_experts
from mote_edge.runtime.bundle.format import Bundle
from mote_edge.runtime.decisions.features import Features
from mote_edge.runtime.decisions.rules import OwnRule, own_scorer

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

    rule: OwnRule | None = None


class Decider:
    def __init__(self, bundle: Bundle, choices: Choices) -> None:
        self.classes = classes_of(bundle.tasks)
        self._rule = bundle.rule
        self._experts, knowledge = [task.name for task in with_experts(bundle.tasks)], bundle.knowledge()
        self._score = own_scorer(choices.rule, knowledge) if choices.rule else bundle.rule.scorer(knowledge)
        self._blas = ThreadpoolController().select(user_api="blas")

    def decide(self, features: Features) -> list[Prediction]:
        # numpy's threads go on spinning after a product, which doubled the next frame's time on two cores.
        with self._blas.limit(limits=1):
            scores, kept = self._score(features)
        return list(map(self._predict, self._rule.confidences(scores), kept))

    def _predict(self, confidences: Floats, kept: Mask) -> Prediction:
        order = np.argsort(-confidences, kind="stable")[:TOP]
        top = tuple(Candidate(self.classes[index][0].name, float(confidences[index])) for index in order)
        best, task = self.classes[order[0]]
        experts = tuple(compress(self._experts, kept))
        return Prediction(best.name, "known", best.id, top[0].confidence, task.name, top, experts)
