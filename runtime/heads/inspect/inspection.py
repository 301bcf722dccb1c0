"""The answer to "is this part sound?"."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from mote_edge.runtime.system.types import Floats, Json

Box: TypeAlias = tuple[float, float, float, float]
Reason: TypeAlias = Literal["defect", "unknown", "wrong_product", "no_good_parts", "not_checked", "empty"]
WARM = 0.8
"""A heat map shows what is above this share of the threshold."""


@dataclass(frozen=True)
class Defect:
    box: Box
    """x0, y0, x1, y1, in pixels of the whole upright picture."""
    score: float


@dataclass(frozen=True)
class Inspection:
    """One part's verdict. A higher score is worse, and one above the threshold is a defect."""

    label: str | None
    """The class that the part was recognised as."""
    reason: Reason | None
    """Why it does not pass. None if it does."""
    box: Box
    """The part of the picture that was looked at."""
    product: str | None = None
    """The class whose good parts it was compared with. If there is none, there is no score."""
    score: float | None = None
    threshold: float | None = None
    defects: tuple[Defect, ...] = ()
    """The worst first."""
    heat: Floats | None = field(default=None, repr=False, compare=False)
    """A grid over `box`: each place's score, as a share of the threshold."""

    @property
    def passed(self) -> bool:
        return self.reason is None

    def __bool__(self) -> bool:
        """So that `if classifier.inspect(frame):` lets no reject through."""
        return self.passed

    def as_json(self) -> Json | None:
        """Give a record's `inspection`. An empty scene has none."""
        if self.reason == "empty":
            return None
        return {
            "pass": self.passed,
            "reason": self.reason,
            "product": self.product,
            "score": self.score,
            "threshold": self.threshold,
            "box": _rounded(self.box),
            "defects": [{"box": _rounded(each.box), "score": each.score} for each in self.defects],
        }

    def at(self, box: Box) -> Inspection:
        """Move it, with its defects, to where the part lies in a frame."""
        scale = np.subtract(box[2:], box[:2]) / np.subtract(self.box[2:], self.box[:2])

        def moved(each: Defect) -> Defect:
            corners = (np.reshape(each.box, (2, 2)) - self.box[:2]) * scale + box[:2]
            return replace(each, box=tuple(corners.ravel().tolist()))

        return replace(self, box=box, defects=tuple(map(moved, self.defects)))


def inspection_field(inspection: Inspection | None) -> Json:
    """Give what a record gains, which is nothing where no inspection was asked for."""
    return {} if inspection is None else {"inspection": inspection.as_json()}


def _rounded(box: Box) -> list[float]:
    return [round(float(edge), 1) for edge in box]
