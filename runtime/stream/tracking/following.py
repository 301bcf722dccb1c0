"""A stream's frames to tracked objects and counted items."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from mote_edge.runtime.data.boxes import overlaps
from mote_edge.runtime.heads.find.finder import WEAKEST, Finder
from mote_edge.runtime.heads.find.found import Found, Objects
from mote_edge.runtime.heads.find.passes import Described
from mote_edge.runtime.stream.tracking.items import Item, Line
from mote_edge.runtime.stream.tracking.tracker import Track, Tracker
from mote_edge.runtime.system.types import Floats, Picture

_SURE = 0.9
_VIEWS = (2, 8)
"""The fewest and the most that are taken of a thing."""
_SAME_VIEW = 0.8
"""An overlap. A thing that has not moved more is looked at again only after `_STALE` seconds."""
_STALE = 2.0


@dataclass
class _Followed:
    """What is known of a track."""

    found: Found | None = None
    views: list[Described] = field(default_factory=list)
    cut_off: bool = False
    """Whether the views are of a thing at the frame's edge."""
    viewed: tuple[Floats, float] | None = None
    """The box and the time of the last view."""
    best: tuple[float, Picture | None] = (-np.inf, None)
    side: tuple[int, Floats] | None = None
    """The side of the line on which it last was, and where."""
    began: dict[int, Floats] = field(default_factory=dict)
    """If it was first seen on the line: where its centre was on either side, before it got clear."""
    crossings: list[str] = field(default_factory=list)
    """Those not yet told."""


class Follower:
    """A frame costs one dense pass and at most one closer look, for the track that needs it most."""

    def __init__(
        self,
        finder: Finder,
        *,
        line: Line | None = None,
        pictures: bool = False,
        patience: float = 3.0,
        first_id: int = 1,
    ) -> None:
        self._finder, self._line, self._pictures = finder, line, pictures
        self._tracker = Tracker(patience, first_id)
        self._followed: dict[Track, _Followed] = {}

    def use(self, finder: Finder) -> None:
        """Go on with other classes. Tracks stay, and are named again."""
        self._finder = finder
        for each in self._followed.values():
            each.views = []

    def see(self, picture: Picture, time: float) -> tuple[Objects, list[Item]]:
        """Give the named tracks in view, and the items that count now. `time` is the frame's, in seconds."""
        boxes, strengths, appearances = self._finder.locate(picture, WEAKEST)
        owners, ended = self._tracker.update(boxes / (picture.shape[1::-1] * 2), strengths, appearances, time)
        items = self._left(ended)
        self._followed = {track: self._followed.get(track) or _Followed() for track in self._tracker.tracks}
        seen = {track: index for index, track in enumerate(owners) if track}
        if needy := [track for track in seen if self._needs_view(track, time)]:
            track = min(needy, key=lambda each: (len(self._followed[each].views), each.at_edge))
            self._view(track, picture, boxes[seen[track]], float(strengths[seen[track]]))
        objects = []
        for track, index in seen.items():
            followed, box = self._followed[track], boxes[index]
            self._cross(track)
            if self._pictures and (merit := strengths[index] - track.at_edge) > followed.best[0]:
                x0, y0, x1, y1 = np.rint(box).astype(int)
                followed.best = merit, picture[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)].copy()
            if followed.found and track.id is not None:
                objects.append(replace(followed.found, box=tuple(box.tolist()), track=track.id))
                items += [self._item(track, direction) for direction in followed.crossings]
                followed.crossings = []
        return Objects(objects), items

    def finish(self) -> list[Item]:
        """End every track, as at the end of a video."""
        return self._left(self._tracker.finish())

    def _needs_view(self, track: Track, time: float) -> bool:
        followed = self._followed[track]
        if track.id is None or not followed.views or not followed.found or not followed.viewed:
            return track.id is not None
        if track.at_edge != followed.cut_off:
            return followed.cut_off
        box, then = followed.viewed
        wanted = 1 if track.at_edge else _VIEWS[followed.found.confidence < _SURE]
        new = overlaps(box[None], track.box[None])[0, 0] < _SAME_VIEW or time - then > _STALE
        return bool(new and len(followed.views) < wanted)

    def _view(self, track: Track, picture: Picture, box: Floats, strength: float) -> None:
        followed = self._followed[track]
        followed.views = [
            *([] if followed.cut_off else followed.views),
            *self._finder.describe(picture, box[None]),
        ]
        followed.cut_off, followed.viewed = track.at_edge, (track.box, track.last_seen)
        followed.found = self._finder.name(box, strength, followed.views)

    def _cross(self, track: Track) -> None:
        followed = self._followed[track]
        if not self._line:
            return
        if side := self._line.side(track.box):
            was, where = followed.side or (-side, followed.began.get(-side))
            if was != side and where is not None and self._line.crossed(where, track.box):
                followed.crossings.append(self._line.direction(side))
            followed.side = side, track.box
        elif not followed.side:
            followed.began[self._line.side(track.box, 0)] = track.box

    def _left(self, tracks: list[Track]) -> list[Item]:
        if not self._line:
            return [self._item(track, None) for track in tracks]
        for track in tracks:  # it may have crossed while it was hidden
            self._cross(track)
        return [self._item(track, way) for track in tracks for way in self._followed[track].crossings]

    def _item(self, track: Track, direction: str | None) -> Item:
        followed = self._followed[track]
        found = followed.found or Found((0, 0, 0, 0), None, "unknown", None, 0)
        assert track.id is not None
        name = found.label, found.state, found.class_id, found.confidence, found.task
        return Item(track.id, *name, track.last_seen - track.first_seen, direction, followed.best[1])
