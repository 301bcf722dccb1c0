"""Sparing the engine while the picture does not change."""

import cv2

from mote_edge.runtime.system.types import Picture, Pixels

_CELLS = 16
_LONGEST_S = 2.0


class StillGate:
    """Compares each picture with the last that the engine saw, so that a slow drift adds up."""

    def __init__(self, levels: float) -> None:
        self._levels = levels
        self._seen: tuple[Picture, float, str] | None = None

    def is_still(self, pixels: Pixels, clock: float, bundle: str) -> bool:
        """Say whether the last answer still holds. If not, the engine must see this picture."""
        cells = cv2.resize(pixels, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
        if self._seen is not None:
            seen, when, by = self._seen
            if by == bundle and clock - when < _LONGEST_S and cv2.absdiff(cells, seen).max() <= self._levels:
                return True
        self._seen = cells, clock, bundle
        return False
