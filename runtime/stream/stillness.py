"""Sparing the engine while the picture does not change."""

import cv2
import numpy as np

from mote_edge.runtime.heads.label.decider import Prediction
from mote_edge.runtime.system.types import Picture, Pixels

_CELLS = 16
_LONGEST_S = 2.0
_SAME_PICTURE = 6.0
"""Levels, of 255."""


class StillGate:
    """Compares each picture with the last that the engine saw, so that a slow drift adds up."""

    def __init__(self, levels: float) -> None:
        self._levels = levels
        self._seen: tuple[Pixels, Picture, float, str] | None = None

    def is_still(self, pixels: Pixels, clock: float, bundle: str) -> bool:
        """Say whether the last answer still holds. If not, the engine must see this picture."""
        cells = _cells(pixels)
        if self._seen is not None:
            seen, seen_cells, when, by = self._seen
            fresh = by == bundle and clock - when < _LONGEST_S
            if fresh and cv2.absdiff(cells, seen_cells).max() <= self._levels:
                # Bars that move leave a cell's mean as it was. Noise is what most cells have.
                change = _cells(cv2.absdiff(pixels, seen)).max(axis=2)
                if change.max() - np.median(change) <= self._levels:
                    return True
        self._seen = pixels.copy(), cells, clock, bundle
        return False


class LastFullPass:
    """Its answer holds for as long as the picture that it saw does, though the small pass stays unsure."""

    def __init__(self) -> None:
        self._gate = StillGate(_SAME_PICTURE)
        self.answer: Prediction | None = None

    def answer_for(self, pixels: Pixels, clock: float, bundle: str) -> Prediction | None:
        """If there is none, the full pass must see this picture."""
        return self.answer if self._gate.is_still(pixels, clock, bundle) else None


def _cells(pixels: Picture) -> Picture:
    return cv2.resize(pixels, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
