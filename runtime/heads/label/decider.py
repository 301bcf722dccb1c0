"""From features to the answer for each picture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np

from mote_edge.runtime.classes.catalogue import Task, classes_of, with_experts
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.heads.label.cascade import Exit, Guess
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.confidence import THRESHOLD, Ceilings, Confidence, Uncalibrated
from mote_edge.runtime.heads.label.corrections import Corrections
from mote_edge.runtime.heads.label.others import Others
from mote_edge.runtime.heads.label.routing import Ask
from mote_edge.runtime.heads.label.rules import Rule, Scored, own_scorer
from mote_edge.runtime.system.blas import ONE_BLAS_THREAD
from mote_edge.runtime.system.types import Floats, Mask

SURE = 0.9
"""Feedback that contradicts an answer with this chance of being right is a mismatch."""
TOP = 5
_OUT_OF_RANGE = 0.25
"""The odds of a class outside the device's range. Not 0, or it would pass for its nearest look-alike."""


@dataclass(frozen=True)
class Candidate:
    """A class, and the chance that the picture shows it."""

    label: str
    confidence: float


@dataclass(frozen=True)
class Prediction:
    """The answer for one picture. `label`, `class_id` and `task` are None unless `state` is "known"."""

    label: str | None
    state: Literal["known", "unknown", "empty"]
    class_id: int | None
    confidence: float
    """The chance that the best class is right, whatever the state."""
    task: str | None
    top: tuple[Candidate, ...]
    """The best five classes, or all if there are fewer."""
    experts: tuple[str, ...] = ()
    """The tasks whose experts were kept."""


class Decider:
    exit: Exit | None = None
    """For the small pass, where that comes first."""

    def __init__(
        self,
        tasks: Sequence[Task],
        stats: ClassStatistics,
        rule: Rule,
        choices: Choices,
        corrections: Corrections | None = None,
        others: Others | None = None,
    ) -> None:
        self.corrections, self._others = corrections, others
        self.classes = classes_of(tasks)
        self.in_range = choices.in_range([known for known, _ in self.classes])
        self.experts = [task.name for task in with_experts(tasks)]
        self._background = stats.background & self.in_range
        self._confidence: Confidence
        self.reads_all_experts = bool(choices.rule) or (rule.method.reads_experts and not rule.method.routed)
        if choices.rule:
            self._score = own_scorer(choices.rule, stats)
            self._confidence = Uncalibrated(rule.confidences, stats)
        else:
            self._score, self._confidence = rule.method.scorer(rule, stats), rule.confidence(stats)
        self._routing = None if choices.rule else rule.routing(stats, self._confidence)
        self.threshold = self._confidence.threshold if choices.threshold is None else float(choices.threshold)
        if others and choices.threshold is None:  # a paper's rule, which rejects nothing, would ignore them
            self.threshold = THRESHOLD
        self._ceilings = Ceilings(stats) if rule.is_cautious and not choices.rule else None
        self._columns = {label: column for column, label in enumerate(stats.labels)}
        self._twins = stats.twins if rule.method.calibrated and not choices.rule else None
        # Even a rule that rejects nothing else does not give a class outside the range another's label.
        self._least_in_range = THRESHOLD if choices.threshold is None else 0

    def decide(self, features: Features) -> list[Prediction]:
        """Answer from one pass's features, with no routed expert."""
        return self.answers(features, self.score(features))

    def score(self, features: Features) -> Scored:
        with ONE_BLAS_THREAD:
            return self._score(features)

    def capped(self, chance: float, label: str) -> float:
        """Give the confidence that an answer with that chance of being that class is given."""
        column = self._columns.get(label)
        return float(self._ceilings(chance, column)) if self._ceilings and column is not None else chance

    def is_sure(self, confidence: float, top: Sequence[Candidate]) -> bool:
        """Say whether an answer is about as sure as its class's photos allow. With no rival, none is."""
        return len(top) > 1 and confidence >= self.capped(SURE, top[0].label)

    def guess(self, descriptors: Floats) -> tuple[Guess, dict[int, Prediction]]:
        """Score the small pass's descriptors, and give the answers that stand, by their places."""
        assert self.exit is not None
        with ONE_BLAS_THREAD:
            guess = self.exit(descriptors)
        best = guess.scores.argmax(axis=1).tolist()
        places = [
            place
            for place in np.flatnonzero(guess.stands & self.in_range[best]).tolist()
            if not (self._twins and self._twins.of(best[place]))
        ]
        familiarity = np.broadcast_to(guess.familiarity[:, None], guess.scores.shape)
        kept = np.zeros((len(places), 0), bool)
        answers = self._predictions(guess.scores[places], guess.shares[places], familiarity[places], kept)
        return guess, dict(zip(places, answers, strict=True))

    def by_handedness(self, scored: Scored, handedness: Callable[[int], Floats]) -> Scored:
        """Choose between mirror twins. `handedness` gives a picture's, by its place."""
        with ONE_BLAS_THREAD:
            return scored._replace(scores=self._twins(scored.scores, handedness)) if self._twins else scored

    def routed(self, scored: Scored, ask: Ask, *, always: bool = False) -> Scored:
        if self._routing is None:
            return scored
        with ONE_BLAS_THREAD:
            return Scored(*self._routing(scored.scores, ask, always=always), scored.taught_odds)

    def answers(self, features: Features, scored: Scored) -> list[Prediction]:
        scores, kept, taught_odds = scored
        with ONE_BLAS_THREAD:
            familiarity = self._confidence.familiarity(features, taught_odds)
            familiarity = familiarity * self._others(features) if self._others else familiarity
            corrected = (corrections := self.corrections) and corrections(features.descriptor)
        shares = self._confidence.shares(scores)
        if corrected:
            columns, chances = corrected
            given = (np.arange(len(self.classes)) == columns[:, None]) * chances[:, None]
            shares = given + (1 - chances[:, None]) * shares
            scores, familiarity = np.where(given, np.inf, scores), np.where(given, 1, familiarity)
        return self._predictions(scores, shares, familiarity, kept)

    def _predictions(
        self, scores: Floats, shares: Floats, familiarity: Floats, kept: Mask
    ) -> list[Prediction]:
        if not self.in_range.all():
            shares = shares * np.where(self.in_range, 1, _OUT_OF_RANGE)
            shares /= shares.sum(axis=-1, keepdims=True)
        return list(map(self._predict, scores, shares, familiarity, kept))

    def _predict(self, scores: Floats, shares: Floats, familiarity: Floats, kept: Mask) -> Prediction:
        order = np.argsort(-scores, kind="stable")
        order = order[self.in_range[order]][:TOP]
        confidences = shares * familiarity[order[0]]
        if self._ceilings:  # all shrink alike, so that the candidates keep their order
            best_chance = max(confidences[order[0]], 1e-300)
            confidences = confidences * self._ceilings(best_chance, order[0]) / best_chance
        top = tuple(Candidate(self.classes[index][0].name, float(confidences[index])) for index in order)
        best, task = self.classes[order[0]]
        experts = tuple(compress(self.experts, kept))
        # Which kind of nothing it is does not matter.
        confidence = (
            min(float(confidences[self._background].sum()), 1.0) if best.background else top[0].confidence
        )
        if confidence < self.threshold or shares[self.in_range].sum() < self._least_in_range:
            return Prediction(None, "unknown", None, confidence, None, top, experts)
        if best.background:
            return Prediction(None, "empty", None, confidence, None, top, experts)
        return Prediction(best.name, "known", best.id, confidence, task.name, top, experts)


class NoClasses(Decider):
    """Before a device is taught its first class, everything is unknown."""

    def __init__(self) -> None:
        self.classes, self.in_range, self.threshold = [], np.zeros(0, bool), THRESHOLD
        self.experts, self._routing, self._twins, self.reads_all_experts = [], None, None, False
        self._ceilings, self._columns = None, {}

    def score(self, features: Features) -> Scored:
        return Scored(np.zeros((len(features.experts), 0)), np.zeros((len(features.experts), 0), bool))

    def answers(self, features: Features, scored: Scored) -> list[Prediction]:
        return [Prediction(None, "unknown", None, 0.0, None, ())] * len(features.experts)
