"""When a stream's frame needs the dense pass. Its tracks settle most of what the CNN leaves in doubt."""

import numpy as np

from mote_edge.runtime.data.boxes import inside, overlaps
from mote_edge.runtime.stream.tracking.motion import at_edge
from mote_edge.runtime.stream.tracking.tracker import Tracker
from mote_edge.runtime.system.types import Floats, Mask

_SAME = 0.25
"""The overlap of two boxes of one thing."""
_SETTLED_S = 2.0
"""For how long a weak box that stays in its place is not looked into again."""


class Doubts:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._settled: list[tuple[Floats, float]] = []
        """Weak boxes that the dense pass has seen, and when."""

    def arise(self, boxes: Floats, weak: Mask, time: float) -> bool:
        """Tell whether a weak box is new, or a thing has no box. Boxes are in shares of the frame's sides.

        A box at the edge can wait until its thing is whole.
        """
        self._settled = [each for each in self._settled if abs(time - each[1]) < _SETTLED_S]
        tracks = [each for each in self._tracker.tracks if each.strong]
        expected = inside(np.reshape([each.box_after(self._tracker.step) for each in tracks], (-1, 4)), 1, 1)
        same = overlaps(np.vstack([expected, *(box for box, _ in self._settled)]), boxes) > _SAME
        new = [box for box in boxes[weak & ~same.any(axis=0)] if not at_edge(box)]
        lost = any(
            track.id is not None and not (track.hidden or at_edge(box) or found)
            for track, box, found in zip(tracks, expected, same.any(axis=1), strict=False)
        )
        self._settled += [(box, time) for box in new]
        return bool(new) or lost
