"""When the small pass's answer stands, and what it adds to the full pass's when it does not."""

from collections.abc import Sequence

import numpy as np

from mote_edge.runtime.heads.label.decider import Decider, Prediction
from mote_edge.runtime.heads.label.rules import Scored
from mote_edge.runtime.system.types import Floats

MOST_CASCADED_CLASSES = 2048
"""Among more, the small pass is seldom sure, and its rows would only take memory."""

_SURE = 0.85
_SURER_THAN_AN_EXPERT = 0.9
_SURELY_UNKNOWN = 0.02
_SMALL_SHARE = 0.25


def settles(answer: Prediction, small: Decider, full: Decider) -> bool:
    """Say whether the small pass's answer stands.

    The threshold plays no part, so that what `eval` measures with one holds for any other.
    """
    best = answer.top[0].label
    if answer.confidence < _SURELY_UNKNOWN:
        return True
    if full.has_few and best not in full.background:  # the small pass lets too many strangers through
        return False
    sure = _SURER_THAN_AN_EXPERT if best in full.classes_with_experts else _SURE
    return answer.confidence >= small.capped(sure, best)


def mixed(small: Scored, places: Sequence[int], decider: Decider, full: Scored) -> Scored:
    """Join the full pass's scores of some pictures with the small pass's at those `places` in its batch."""

    def mix(first: Floats | None, second: Floats | None) -> Floats:
        return np.asarray(_SMALL_SHARE * np.asarray(first)[places] + (1 - _SMALL_SHARE) * np.asarray(second))

    if full.taught_odds is not None and not decider.has_few:
        full = full._replace(taught_odds=mix(small.taught_odds, full.taught_odds))
    return full._replace(scores=mix(small.scores, full.scores))
