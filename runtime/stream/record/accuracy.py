"""What feedback says of a device's answers, allowing for chance and for wrong keys."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mote_edge.runtime.system.types import Json

_Z_95, _Z_ONE_SIDED = 1.96, 1.645
_FEWEST_SURE = 30
"""With fewer sure answers, the share of wrong keys is taken to be less than they suggest."""
_WORST_PAIRS = 10
_PLENTY = 10
"""With this many times the fewest answers that could support a precision, more will hardly help."""


def wilson(hits: float, trials: float, z: float = _Z_95) -> tuple[float, float]:
    """Give Wilson's interval for a share."""
    if not trials:
        return 0.0, 1.0
    centre, half = hits + z * z / 2, z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)
    return max(0, (centre - half) / (trials + z * z)), min(1, (centre + half) / (trials + z * z))


@dataclass
class Score:
    """Counts of answers that got feedback."""

    feedback: int = 0
    first: int = 0
    offered: int = 0
    sure: int = 0
    mismatches: int = 0
    slips: int = 0
    sold: Counter[str] = field(default_factory=Counter)
    pairs: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By the truth and the best class, where those differ."""

    def add(self, truth: str, best: str, place: int, sure: bool, slip: bool, count: int) -> None:
        self.feedback += count
        self.first += count * (place == 1)
        self.offered += count * (place > 0)
        self.sure += count * sure
        self.mismatches += count * (sure and place != 1)
        self.slips += count * slip
        self.sold[truth] += count
        if place != 1 and best:
            self.pairs[truth, best] += count

    def as_json(self) -> Json:
        pairs = [
            {"truth": truth, "best": best, "count": count, "of": self.sold[truth]}
            | dict(zip(("low", "high"), wilson(count, self.sold[truth]), strict=True))
            for (truth, best), count in sorted(self.pairs.items(), key=lambda e: (-e[1], e[0]))[:_WORST_PAIRS]
        ]
        return {
            "feedback": self.feedback,
            "mismatches": self.mismatches,
            "wrong_keys": self._wrong_keys,
            "first": self._share(self.first),
            "offered": self._share(self.offered),
            "pairs": pairs,
        }

    @property
    def _wrong_keys(self) -> float:
        """A wrong key is as likely after a sure answer as after any other, and there it can be told."""
        return self.slips / max(self.sure, _FEWEST_SURE)

    def _share(self, agreed: int) -> Json | None:
        """`low` believes every key. `high` supposes that every mismatch was a wrong key."""
        if not self.feedback:
            return None
        low, high = wilson(agreed, self.feedback)
        most = wilson(self.mismatches, self.sure)[1] if self.mismatches else 0
        share = agreed / self.feedback / max(1 - self._wrong_keys, 1e-6)
        high = high / max(1 - most, 1e-6)
        return {"agreed": agreed, "share": min(share, 1), "low": low, "high": min(high, 1)}


class Threshold(NamedTuple):
    value: float
    state: str
    """`supported`, `too_little` feedback to tell, or `unreachable` by any threshold."""
    feedback: int
    """How much there is, or with `supported` how much of it reaches the threshold."""


def needed_for(precision: float) -> int:
    """Give the fewest answers that, if all are right, support a precision."""
    return math.ceil(_Z_ONE_SIDED**2 * _least(precision) / (1 - _least(precision)))


def threshold_for(precision: float, answers: Sequence[tuple[float, bool]]) -> Threshold:
    """Find the lowest threshold that some answers support, each given as its confidence and if it was right.

    At least that share of those above it must be right, and twice the errors must be ruled out at 95%.
    Failing that the threshold is the precision itself, as a confidence is a chance of being right.
    """
    found, right, ranked = None, 0, sorted(answers, reverse=True)
    for given, (confidence, was_right) in enumerate(ranked, 1):
        right += was_right
        tied = given < len(ranked) and ranked[given][0] == confidence
        enough = right >= precision * given and wilson(right, given, _Z_ONE_SIDED)[0] >= _least(precision)
        if enough and not tied:
            found = Threshold(confidence, "supported", given)
    state = "unreachable" if len(ranked) >= _PLENTY * needed_for(precision) else "too_little"
    return found or Threshold(precision, state, len(ranked))


def _least(precision: float) -> float:
    return max(2 * precision - 1, precision / 2)
