"""Naming a thing by the rules that label a frame, with the close pass's features in place of a frame's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.catalogue import KnownClass, Task
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.features import Features, dot, softmax, unit
from mote_edge.runtime.heads.find.familiarity import Familiarity
from mote_edge.runtime.heads.find.marks import Marks
from mote_edge.runtime.heads.find.passes import Described
from mote_edge.runtime.heads.find.statistics import naming_row
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.confidence import THRESHOLD
from mote_edge.runtime.heads.label.corrections import Corrections
from mote_edge.runtime.heads.label.decider import Decider, NoClasses, Prediction
from mote_edge.runtime.heads.label.others import Others
from mote_edge.runtime.heads.label.rules import Rule, Scored
from mote_edge.runtime.heads.label.whitened import WhitenedPrototypes
from mote_edge.runtime.system.types import Arrays, Floats

_SHORTLIST = 3
_CLEAR_LEAD = 0.3
"""The marks choose among the best classes, of those whose cosine is within this of the highest."""
_MARKS_WEIGHT = 0.4
_SCALE = 12
"""Of the softmax over the scores."""
_OTHERS_ODDS = 12
"""A prototype is the mean of many views, so a thing is nearer to it than to any single view of its kind."""


class ObjectClass(NamedTuple):
    id: int
    name: str
    task: str | None
    arrays: Arrays
    background: bool = False


class Feedback(NamedTuple):
    """Single things that an operator has named, as [views, width] descriptors."""

    corrections: Sequence[tuple[int | None, Floats]] = ()
    """Oldest first, each with its class's id, or None for none of the classes."""
    others: Sequence[Floats] = ()
    """Things that are none of the classes."""
    boxes: Sequence[Arrays] = ()
    """The box regressions' sums for those, so that they get a box and show as unknown."""


class _Confidence:
    """How a thing's scores and odds become chances."""

    threshold = THRESHOLD

    def __init__(self, stats: ClassStatistics) -> None:
        self._classes = len(stats.owner)

    def shares(self, scores: Floats) -> Floats:
        return softmax(_SCALE * scores.astype(np.float64))

    def familiarity(self, features: Features, taught_odds: Floats | None) -> Floats:
        return np.repeat(0.5 + 0.5 * np.tanh(np.asarray(taught_odds)[:, None] / 2), self._classes, axis=1)


@dataclass(frozen=True)
class _RuleForThings(Rule):
    """Only its confidence is used: a thing's scores need its tokens, which no rule reads."""

    name: str = "class-means"

    def confidence(self, stats: ClassStatistics) -> _Confidence:
        return _Confidence(stats)


class Namer:
    """Scores a thing by whitened prototypes and small marks, and leaves the answer to labelling's `Decider`.

    So the threshold, the device's range, background, corrections and other things act as they do on a frame.
    """

    def __init__(self, classes: Sequence[ObjectClass], choices: Choices, feedback: Feedback) -> None:
        """`choices` may name no other classes than these."""
        tasks = [
            Task(0, each.task or "", (KnownClass(each.id, each.name, each.background),), None, ())
            for each in classes
        ]
        stats = ClassStatistics.of(tasks, Statistics.join([naming_row(e.arrays, e.id) for e in classes]))
        self._whitened = WhitenedPrototypes(stats, "descriptor", Rule.shrinkage)
        self._marks = Marks([each.arrays for each in classes])
        self._familiarity = Familiarity(stats, self._whitened, self._marks)
        self._decider: Decider = NoClasses()
        if {each.name for each in classes} - set(choices.exclude):
            corrections = _corrections(stats, [each.id for each in classes], feedback)
            others = Others(stats, np.concatenate(feedback.others), _OTHERS_ODDS) if feedback.others else None
            choices = replace(choices, rule=None)
            self._decider = Decider(tasks, stats, _RuleForThings(), choices, corrections, others)

    def __call__(self, views: Sequence[Described], presence: float) -> Prediction:
        """Answer for some views of one thing. `presence` is the chance that its box holds a thing at all."""
        descriptors, tokens = map(np.stack, zip(*views, strict=True))
        cosines = dot(unit(self._whitened.whiten(descriptors)), self._whitened.prototypes)
        scores, seen = self._whitened.class_scores(cosines).mean(axis=0), self._marks.whitened(tokens)
        shortlist = np.argsort(-scores)[:_SHORTLIST]
        shortlist = shortlist[scores[shortlist] >= scores.max() - _CLEAR_LEAD]
        if len(shortlist) > 1:
            marks = _MARKS_WEIGHT * self._marks(seen, shortlist.tolist())
            # The marks only reorder the shortlist, so no other class may gain by what they take away.
            lowered = max(0.0, scores.max() - (scores[shortlist] + marks).max())
            scores[shortlist] += marks + lowered
        chance = presence * self._familiarity(descriptors, cosines, seen, int(scores.argmax()))
        odds = np.log((chance + 1e-9) / (1 - chance + 1e-9))
        features = Features.of_small_pass(descriptors.mean(axis=0).reshape(1, -1, tokens.shape[-1]))
        scored = Scored(scores[None], np.zeros((1, 0), bool), np.array([odds]))
        return self._decider.answers(features, scored)[0]


def _corrections(stats: ClassStatistics, ids: Sequence[int], feedback: Feedback) -> Corrections | None:
    columns = {None: -1} | {class_id: column for column, class_id in enumerate(ids)}
    given = [(columns[class_id], views) for class_id, views in feedback.corrections if class_id in columns]
    if all(column < 0 for column, _ in given):
        return None
    own = np.concatenate([np.full(len(views), column) for column, views in given])
    return Corrections(stats, np.concatenate([views for _, views in given]), own)
