"""Lines that things cross, and the items that are counted."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.boxes import centres, sizes
from mote_edge.runtime.heads.label.decider import Candidate
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats, Picture

_CLEAR = 0.2
"""A thing is on a side once its centre is this share of its length from the line."""


class Line(NamedTuple):
    """In shares of the frame's sides."""

    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def parse(cls, text: str) -> Line:
        try:
            line = cls(*map(float, text.replace(",", " ").split()))
        except (TypeError, ValueError):
            line = cls(0, 0, 0, 0)
        if not all(0 <= each <= 1 for each in line) or math.dist(line[:2], line[2:]) < 1e-3:
            raise MoteError(
                f"the line {text[:80]!r} is not X0,Y0,X1,Y1: two points, in shares of the frame from 0 to 1. "
                "Try 0.5,0,0.5,1, which runs down the middle."
            )
        return line

    def side(self, box: Floats, clear: float = _CLEAR) -> int:
        """Give 1 or -1, or 0 for a thing that is on the line, so that a tremor there crosses nothing."""
        distance = (centres(box) - self[:2]) @ self._normal()
        return int(np.sign(distance)) * bool(abs(distance) > clear * sizes(box) @ np.abs(self._normal()))

    def crossed(self, before: Floats, after: Floats) -> bool:
        """Whether the way between two boxes on opposite sides passes between the line's ends."""
        start, end, along = (
            centres(before) - self[:2],
            centres(after) - self[:2],
            np.subtract(self[2:], self[:2]),
        )
        meeting = start + (end - start) * (start @ self._normal()) / ((start - end) @ self._normal())
        return bool(0 <= meeting @ along <= along @ along)

    def direction(self, side: int) -> str:
        """Name the way to a side, as it looks on the screen."""
        x, y = self._normal() * side
        return ("right" if x > 0 else "left") if abs(x) >= abs(y) else ("down" if y > 0 else "up")

    def _normal(self) -> Floats:
        length = math.dist(self[:2], self[2:])
        return np.array([(self.y1 - self.y0) / length, (self.x0 - self.x1) / length])


@dataclass(frozen=True)
class Item:
    """One thing, counted."""

    id: int
    label: str | None
    state: str
    class_id: int | None
    confidence: float
    task: str | None
    seconds: float
    """How long it had been seen."""
    direction: str | None = None
    """The way in which it crossed the line, if there is one."""
    picture: Picture | None = field(default=None, repr=False, compare=False)
    top: tuple[Candidate, ...] = field(default=(), repr=False, compare=False)
