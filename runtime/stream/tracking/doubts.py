"""When a stream's frame needs the dense pass. Its tracks settle most of what the CNN leaves in doubt."""

import numpy as np

from mote_edge.runtime.data.boxes import inside, overlaps
from mote_edge.runtime.heads.find.locating import LIKELY, Located
from mote_edge.runtime.stream.tracking.motion import at_edge
from mote_edge.runtime.stream.tracking.tracker import Tracker
from mote_edge.runtime.system.types import Floats

_SAME = 0.25
"""The overlap of two boxes of one thing."""
_REST_S = 2.0
"""For how long weak boxes are left to the CNN, after the dense pass has made none of them clear."""


class Doubts:
    """Boxes are in shares of the frame's sides."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._in_vain_at = tracker, -np.inf
        self._asked: Floats = np.zeros((0, 4))

    def arise(self, first: Located, time: float) -> bool:
        """Tell whether a thing has lost its box, or a weak box has no track. One at the edge can wait."""
        tracks = [each for each in self._tracker.tracks if each.strong]
        expected = inside(np.reshape([each.box_after(self._tracker.step) for each in tracks], (-1, 4)), 1, 1)
        same = overlaps(expected, first.boxes) > _SAME
        if abs(time - self._in_vain_at) >= _REST_S:
            weak = first.boxes[first.doubtful & (first.strengths >= LIKELY) & ~same.any(axis=0)]
            self._asked = weak[[not at_edge(box) for box in weak]]
        return bool(len(self._asked)) or any(
            not (own.any() or track.id is None or track.hidden or at_edge(box))
            for track, box, own in zip(tracks, expected, same, strict=True)
        )

    def settle(self, last: Located, time: float) -> None:
        """Take the boxes that the frame has in the end."""
        if len(self._asked) and not (overlaps(self._asked, last.boxes[~last.doubtful]) > 2 * _SAME).any():
            self._in_vain_at = time
        self._asked = self._asked[:0]
