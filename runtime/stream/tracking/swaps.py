"""Noticing that another thing has taken a track's place, with no bare frame between the two."""

from __future__ import annotations

from dataclasses import dataclass, field

from mote_edge.runtime.data.boxes import overlap
from mote_edge.runtime.heads.find.found import Found
from mote_edge.runtime.heads.find.passes import Described
from mote_edge.runtime.stream.tracking.looks import difference, same_colours
from mote_edge.runtime.stream.tracking.tracker import Track
from mote_edge.runtime.system.types import Floats

_CHANGED = 6.0
"""Levels by which a thumbnail must differ, beyond three times what it does from frame to frame."""
_AT_REST = 0.75
"""The overlap of a resting thing's boxes, `_SECONDS` apart."""
_SECONDS = 0.35
_VIEWS = 3


@dataclass
class Newcomer:
    """What has been seen in a track's place since its looks changed."""

    since: float
    found: Found | None = None
    views: list[Described] = field(default_factory=list)
    """The last that agree on a name."""
    first_viewed: float = 0.0
    last_viewed: float = 0.0

    def add(self, view: Described, found: Found, time: float) -> None:
        if not self.found or found.label != self.found.label:
            self.views, self.first_viewed = [], time
        self.views, self.found, self.last_viewed = [*self.views[1 - _VIEWS :], view], found, time

    def needs_view(self, time: float) -> bool:
        return len(self.views) < _VIEWS or time - self.last_viewed >= _SECONDS

    def has_stayed(self, patience: float) -> bool:
        """Tell whether it is a thing of its own. An unknown one, perhaps a hand, must outlast `patience`."""
        if not self.found or len(self.views) < _VIEWS:
            return False
        lasted = self.last_viewed - self.first_viewed
        return lasted >= (_SECONDS if self.found.label else patience)


class Looks:
    """Compares a track's thumbnail with the one that it had when it was last named."""

    def __init__(self, track: Track) -> None:
        self.at_rest = False
        self._named = self._last = track.thumbnail
        self._usual, self._seen, self._swappable = 0.0, track.last_seen, False
        self._place: tuple[Floats, float] = track.box, track.last_seen

    @property
    def recoloured(self) -> bool:
        return not same_colours(self._named, self._last)

    def accept(self) -> None:
        """Take the last thumbnail for the thing's own."""
        self._named, self._swappable = self._last, False

    def have_changed(self, track: Track, step: float) -> bool:
        """Take a sighting. Only a thing that rested or was hidden can have been swapped."""
        swappable = self.at_rest or track.last_seen - self._seen > max(_SECONDS, 1.5 * step) + step
        allowed = _CHANGED + 3 * self._usual
        self._usual += 0.3 * (min(float(difference(track.thumbnail, self._last)), allowed / 2) - self._usual)
        self._last, self._seen = track.thumbnail, track.last_seen
        if overlap(self._place[0], track.box) < _AT_REST:
            self._place = track.box, track.last_seen
        self.at_rest = track.last_seen - self._place[1] >= _SECONDS
        if not (swappable or self._swappable):
            self._named = self._last
            return False
        self._swappable = float(difference(self._last, self._named)) > allowed
        return self._swappable
