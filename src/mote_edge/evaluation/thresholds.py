"""What each threshold would give."""

import math
from dataclasses import dataclass

import numpy as np

from mote_edge.evaluation.measuring import Answer, FolderAnswers, tally

_STEPS = 10_000


@dataclass(frozen=True)
class Trade:
    threshold: float
    answered: float
    """The share of the taught classes' photos."""
    accuracy: float | None
    """Of those answers."""
    untaught_rejected: float | None
    precision: float | None
    """The share of all answers that are right, where a label on an untaught photo is wrong."""


def trade_at(answered: FolderAnswers, threshold: float) -> Trade:
    given = [answer for answer in answered.answers if answer.confidence >= threshold]
    wrong, right = (
        sum(answer.confidence >= threshold for answer in _labelled(answered)),
        sum(each.right for each in given),
    )
    return Trade(
        threshold,
        len(given) / len(answered.answers),
        tally(given).accuracy if given else None,
        1 - wrong / len(answered.untaught) if answered.untaught else None,
        right / (len(given) + wrong) if given or wrong else None,
    )


def trade_for(answered: FolderAnswers, precision: float) -> Trade | None:
    """Find the lowest threshold, in steps of 0.0001, at which so many of the answers are right."""
    every = [*answered.answers, *_labelled(answered)]
    steps = np.array([math.floor(answer.confidence * _STEPS) for answer in every])
    given, right = (
        np.bincount(steps, weights, _STEPS + 1)[::-1].cumsum()[::-1]
        for weights in (None, [each.right for each in every])
    )
    enough = np.flatnonzero((given > 0) & (right >= precision * given - 1e-9))
    return trade_at(answered, int(enough[0]) / _STEPS) if len(enough) else None


def _labelled(answered: FolderAnswers) -> list[Answer]:
    return [answer for answer in answered.untaught if not answer.empty]
