"""A product's threshold, from the scores of its own photos."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mote_edge.runtime.heads.inspect.summaries import USUAL_SENSITIVITY
from mote_edge.runtime.system.types import Floats

_DEVIATIONS = 2.2
_USUAL_SPREAD, _USUAL_WEIGHT = 0.07, 4
"""Of good parts' scores. It counts as so many photos, as a few say little of a spread."""
_FROM_ONE_PHOTO = 0.7
_LEAST = 0.15
"""Above the median. Photos of one sitting may agree far more closely than later parts do."""
_BELOW_A_DEFECT = 0.97
_MOST_GIVEN_UP = 0.25
"""A taught defect lowers the threshold only as far as to reject this share of the good photos."""


@dataclass(frozen=True)
class Threshold:
    good: Floats
    """Each good photo's score against the others. One photo alone has none."""
    defects: Floats
    """The scores of the taught defects."""
    sensitivity: int = USUAL_SENSITIVITY
    """From 0, which doubles the threshold, to 100, which halves it."""

    @cached_property
    def from_good(self) -> float:
        """A median and a robust spread, so that one odd photo hardly moves it."""
        if not len(self.good):
            return _FROM_ONE_PHOTO
        median, weight = float(np.median(self.good)), len(self.good) - 1
        spread = 1.4826 * np.median(np.abs(self.good - median))
        variance = (weight * spread**2 + _USUAL_WEIGHT * _USUAL_SPREAD**2) / (weight + _USUAL_WEIGHT)
        return median + max(_LEAST, _DEVIATIONS * float(np.sqrt(variance)))

    @cached_property
    def usual(self) -> float:
        """At the usual sensitivity."""
        least = float(np.quantile(self.good, 1 - _MOST_GIVEN_UP)) if len(self.good) else _LEAST
        wanted = _BELOW_A_DEFECT * self.defects.min(initial=np.inf)
        return min(self.from_good, max(float(wanted), least, _LEAST))

    @property
    def value(self) -> float:
        return float(self.usual * 2 ** (1 - self.sensitivity / USUAL_SENSITIVITY))

    @property
    def rejected(self) -> int:
        """How many of the good photos it would reject."""
        return int((self.good > self.value).sum())

    @property
    def false_alarms(self) -> float:
        """The share that the photos can promise: a new good part is as likely to rank anywhere among them."""
        return (self.rejected + 1) / (len(self.good) + 1)
