"""Sparing the engine while the picture does not change."""

import cv2
import numpy as np

from mote_edge.runtime.system.types import Picture, Pixels

_CELLS = 16
_LONGEST_S = 2.0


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


def _cells(pixels: Picture) -> Picture:
    return cv2.resize(pixels, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
