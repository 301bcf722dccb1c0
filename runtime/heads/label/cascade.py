"""When the small pass's answer stands, and what it adds to the full pass's when it does not."""

from collections.abc import Collection, Sequence

import numpy as np

from mote_edge.runtime.heads.label.decider import Prediction
from mote_edge.runtime.heads.label.rules import Scored
from mote_edge.runtime.system.types import Floats

MOST_CASCADED_CLASSES = 2048
"""Among more, the small pass is seldom sure, and its rows would only take memory."""

_SURE = 0.85
_SURER_THAN_AN_EXPERT = 0.9
_SURELY_UNKNOWN = 0.02
_SMALL_SHARE = 0.25


def settles(answer: Prediction, classes_with_experts: Collection[str]) -> bool:
    """The threshold plays no part, so that what `eval` measures with one holds for any other."""
    sure = _SURER_THAN_AN_EXPERT if answer.top[0].label in classes_with_experts else _SURE
    return not _SURELY_UNKNOWN <= answer.confidence < sure


def mixed(small: Scored, places: Sequence[int], full: Scored) -> Scored:
    """Join the full pass's scores of some pictures with the small pass's at those `places` in its batch."""

    def mix(first: Floats | None, second: Floats | None) -> Floats:
        return np.asarray(_SMALL_SHARE * np.asarray(first)[places] + (1 - _SMALL_SHARE) * np.asarray(second))

    odds = None if full.taught_odds is None else mix(small.taught_odds, full.taught_odds)
    return Scored(mix(small.scores, full.scores), full.kept, odds)
