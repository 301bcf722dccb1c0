"""Naming the tracks in a stream's frames, and counting them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from mote_edge.runtime.data.boxes import cut_out, overlap
from mote_edge.runtime.heads.find.finder import Finder
from mote_edge.runtime.heads.find.found import Found, Objects
from mote_edge.runtime.heads.find.locating import Located
from mote_edge.runtime.heads.find.passes import Described
from mote_edge.runtime.stream.tracking.doubts import Doubts
from mote_edge.runtime.stream.tracking.items import Item, Line
from mote_edge.runtime.stream.tracking.motion import at_edge, in_view
from mote_edge.runtime.stream.tracking.swaps import Looks, Newcomer
from mote_edge.runtime.stream.tracking.tracker import PATIENCE_S, Track, Tracker
from mote_edge.runtime.system.types import Floats, Picture

_SURE = 0.9
_VIEWS = (1, 8)
"""The fewest and the most that are taken of a thing."""
_SAME_VIEW = 0.8
"""An overlap. A thing that has not moved more is looked at again only after `_STALE` seconds."""
_STALE = 2.0
_ENTERING = 0.7
"""For so many seconds, a thing that is coming into the frame is not viewed until it is whole."""
_BETWEEN_VIEWS = 0.15
"""Seconds from any view to one more of a thing that has its name."""


@dataclass
class _Followed:
    """What is known of a track."""

    looks: Looks
    newcomer: Newcomer | None = None
    """While its looks are not those by which it was named."""
    found: Found | None = None
    views: list[Described] = field(default_factory=list)
    cut_off: bool = False
    """Whether the views are of a thing at the frame's edge."""
    viewed: tuple[Floats, float] | None = None
    """The box and the time of the last view."""
    unviewed: tuple[Picture, Floats, float] | None = None
    """While it has no view: its last frame, box and strength, from which it can still be named."""
    best: tuple[float, Picture | None] = (-np.inf, None)
    side: tuple[int, Floats] | None = None
    """The side of the line on which it last was, and where."""
    began: dict[int, Floats] = field(default_factory=dict)
    """If it was first seen on the line: where its centre was on either side, before it got clear."""
    crossings: list[str] = field(default_factory=list)
    """Those not yet told."""


class Follower:
    """A frame costs one search for boxes, and at most one close view, for the track that needs it most.

    A thing that would leave or be counted without a name gets a view besides.
    """

    def __init__(
        self,
        finder: Finder,
        *,
        line: Line | None = None,
        pictures: bool = False,
        patience: float = PATIENCE_S,
        first_id: int = 1,
    ) -> None:
        self._finder, self._line, self._pictures = finder, line, pictures
        self._tracker, self._patience = Tracker(patience, first_id), patience
        self._followed: dict[Track, _Followed] = {}
        self._doubts, self._viewed_at = Doubts(self._tracker), -np.inf

    @property
    def too_slow(self) -> bool:
        """Whether frames come too seldom for the belt."""
        return self._tracker.too_slow

    def use(self, finder: Finder) -> None:
        """Go on with other classes. Tracks stay, and are named again."""
        self._finder = finder
        for each in self._followed.values():
            each.views, each.newcomer = [], None

    def see(self, picture: Picture, time: float) -> tuple[Objects, list[Item]]:
        """Give the named tracks in view, and the items that count now. `time` is the frame's, in seconds."""
        sides = np.array(picture.shape[1::-1] * 2)

        def in_shares(located: Located) -> Located:
            return located._replace(boxes=located.boxes / sides)

        located = self._finder.locate(picture, lambda first: self._doubts.arise(in_shares(first), time))
        self._doubts.settle(in_shares(located), time)
        boxes, strengths, _ = located
        owners, ended = self._tracker.update(picture, *in_shares(located), time)
        items = self._left(ended)
        self._followed = {e: self._followed.get(e) or _Followed(Looks(e)) for e in self._tracker.tracks}
        seen = {track: index for index, track in enumerate(owners) if track}
        for track in seen:
            self._watch(track)
        for track in self._to_view(list(seen), time):
            items += self._view(track, picture, boxes[seen[track]], float(strengths[seen[track]]))
        objects = []
        for track, index in seen.items():
            followed, box = self._followed[track], boxes[index]
            followed.unviewed = None if followed.views else (picture, box, float(strengths[index]))
            merit = strengths[index] - track.at_edge
            if self._pictures and not followed.newcomer and merit > followed.best[0]:
                followed.best = merit, cut_out(picture, box.tolist()).copy()
            if followed.found and track.id is not None:
                found = (followed.newcomer and followed.newcomer.found) or followed.found
                objects.append(replace(found, box=tuple(box.tolist()), track=track.id))
                if not followed.newcomer:
                    items += [self._item(track, direction) for direction in followed.crossings]
                    followed.crossings = []
        return Objects(objects), items

    def finish(self) -> list[Item]:
        """End every track, as at the end of a video."""
        return self._left(self._tracker.finish())

    def _watch(self, track: Track) -> None:
        """Note whether a track that is in view has changed its looks, or crossed the line."""
        followed = self._followed[track]
        changed = followed.looks.have_changed(track, self._tracker.step)
        if changed and followed.views and track.id is not None and track.at_edge <= followed.cut_off:
            followed.newcomer = followed.newcomer or Newcomer(track.last_seen)
        else:
            followed.newcomer = None
        self._cross(track)

    def _to_view(self, tracks: list[Track], time: float) -> list[Track]:
        """Choose the tracks that cannot wait for another frame, or else the one that needs a view most."""

        def urgent(track: Track) -> bool:
            followed = self._followed[track]
            if not track.strong or (followed.views and (track.at_edge or not followed.cut_off)):
                return False
            # Whole, it is viewed before it is cut off. Cut off, it is viewed before it is gone.
            box = track.box_after(self._tracker.step * (1 if track.id is None else 3))
            leaving = (track.id is not None and in_view(box) < 0.5) if track.at_edge else at_edge(box)
            return bool(leaving or followed.crossings)

        def need(track: Track) -> tuple[int, bool]:
            followed = self._followed[track]
            return len((followed.newcomer or followed).views), track.at_edge

        needy = sorted((track for track in tracks if self._needs_view(track, time)), key=need)
        return list(filter(urgent, tracks)) or needy[:1]

    def _needs_view(self, track: Track, time: float) -> bool:
        followed = self._followed[track]
        if track.id is None or not followed.views or not followed.found or not followed.viewed:
            coming = track.at_edge and not at_edge(track.box_after(_ENTERING / 2))
            return track.id is not None and not (coming and time - track.first_seen < _ENTERING)
        if followed.newcomer:
            return followed.newcomer.needs_view(time)
        if track.at_edge != followed.cut_off:
            return followed.cut_off
        box, then = followed.viewed
        wanted = 1 if track.at_edge else _VIEWS[followed.found.confidence < _SURE]
        if len(followed.views) >= wanted or abs(time - self._viewed_at) < _BETWEEN_VIEWS:
            return False
        return overlap(box, track.box) < _SAME_VIEW or time - then > _STALE

    def _view(self, track: Track, picture: Picture, box: Floats, strength: float) -> list[Item]:
        """Name a track with one more close view. If that shows a swap, gives the item that has left."""
        followed, views, items = self._followed[track], self._finder.describe(picture, box[None]), []
        self._viewed_at = track.last_seen
        newcomer, before, at_rest = followed.newcomer, followed.found, followed.looks.at_rest
        if newcomer and before and (found := self._finder.name(box, strength, views)).label != before.label:
            newcomer.add(views[0], found, track.last_seen)
            if not newcomer.has_stayed(self._patience):
                return []
            views = newcomer.views
            # Look-alike classes take turns as a thing shows other sides, so unsure names are not enough.
            if (at_rest and followed.looks.recoloured) or min(before.confidence, found.confidence) >= _SURE:
                items = [] if self._line else [self._item(track, None)]
                track.first_seen, track.came_from = newcomer.since, None
                self._tracker.number(track)
                crossings = [] if at_rest else followed.crossings
                followed = self._followed[track] = _Followed(followed.looks, crossings=crossings)
        followed.looks.accept()
        followed.views = [*([] if followed.cut_off else followed.views), *views][-_VIEWS[1] :]
        followed.newcomer, followed.unviewed, followed.cut_off = None, None, track.at_edge
        followed.viewed = track.box, track.last_seen
        followed.found = self._finder.name(box, strength, followed.views)
        return items

    def _cross(self, track: Track) -> None:
        followed = self._followed[track]
        if not self._line:
            return
        if not followed.side and track.came_from is not None and (side := self._line.side(track.came_from)):
            followed.side = side, track.came_from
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
        if followed.unviewed:  # it was hidden, or gone, before its turn came
            (picture, box, strength), followed.unviewed = followed.unviewed, None
            followed.found = self._finder.name(box, strength, self._finder.describe(picture, box[None]))
        found = followed.found
        assert found is not None
        assert track.id is not None
        name = found.label, found.state, found.class_id, found.confidence, found.task
        until = followed.newcomer.since if followed.newcomer else track.last_seen
        return Item(track.id, *name, until - track.first_seen, direction, followed.best[1], found.top)
