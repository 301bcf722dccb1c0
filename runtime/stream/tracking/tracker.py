"""Following boxes from frame to frame.

A hidden box moves as those in view do, so it stops with the belt, and time in which no frame came is not
held against it. The usual trackers do neither, and need SciPy.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.boxes import (
    areas,
    centres,
    inside,
    intersections,
    overlap,
    overlaps,
    shifted,
    sizes,
)
from mote_edge.runtime.stream.tracking.looks import difference, is_bare, thumbnail
from mote_edge.runtime.stream.tracking.motion import EDGE, Belt, Frames, at_edge, in_view, movement
from mote_edge.runtime.system.types import Floats, Picture

PATIENCE_S = 3.0
"""How long a hidden thing is remembered."""
FASTEST = 1.5
"""Of their own lengths, how far things may move between frames and still be counted."""
_START = 0.45
"""The strength that a track needs once. Weaker boxes only carry one on."""
_START_BESIDE, _BESIDE = 0.55, 0.15
"""Few sightings confirm a track on a fast belt. It needs more if a stronger box covers this share."""
_CARRIED = 0.36
"""The mean strength that is enough for a box that keeps moving, as a mark on the picture does not."""
_FRAMES_IN_VIEW = (2.5, 6)
"""A thing that crosses the frame in fewer frames is confirmed by one sighting or by two, and not by three."""
_LEAST_FIT = 0.25
_REACH = 0.7
"""How far a box that fits no track may be from one that was lost, in its own lengths."""
_UNLIKE = 40.0
"""Levels by which the thumbnails of unlike things differ."""
_DROP_OUT = 4
"""The camera has dropped out if no frame comes for this many frame intervals."""
_LEAVING_SECONDS = 0.5
_BARE_SECONDS = 0.3


class Sightings(NamedTuple):
    """One frame's boxes, in shares of its sides."""

    boxes: Floats
    strengths: Floats
    appearances: Floats
    """Unit vectors that describe them."""
    thumbnails: Floats


@dataclass(eq=False)
class Track:
    box: Floats
    """In shares of the frame's sides: where it is or, while it is hidden, where it should be."""
    appearance: Floats
    seen_at: Floats
    """Its last box that was seen."""
    first_seen: float
    last_seen: float = 0.0
    thumbnail: Floats = field(init=False)
    strength: float = 0.0
    """The mean of its sightings'."""
    extent: Floats = field(default_factory=lambda: np.zeros(2))
    """Its greatest width and height so far."""
    velocity: Floats = field(default_factory=lambda: np.zeros(2))
    came_from: Floats | None = None
    """Where the belt had it a frame before it was first seen, if that was out of view."""
    sightings: int = 0
    strong: bool = False
    """Whether it has been clear enough to be a thing."""
    way: Floats = field(default_factory=lambda: np.zeros(2))
    """How far it has come."""
    hidden: float = 0.0
    """Seconds of frames since it was seen."""
    bare: int = 0
    """Frames in a row in which its place has been bare."""
    id: int | None = None
    """Given once it is confirmed."""

    @property
    def at_edge(self) -> bool:
        return at_edge(self.box)

    def follow(self, seen: Sightings, index: int, time: float) -> None:
        """Take one more sighting."""
        mixed = 0.8 * self.appearance + 0.2 * seen.appearances[index]
        self.appearance = mixed / max(math.sqrt(mixed @ mixed), 1e-9)
        box, self.thumbnail = seen.boxes[index], seen.thumbnails[index]
        self.extent = np.maximum(np.maximum(self.extent, sizes(box)), 1e-3)
        self.way = self.way + movement(self.seen_at, box)
        self.box = self.seen_at = box
        self.last_seen, self.hidden, self.bare, self.sightings = time, 0.0, 0, self.sightings + 1
        self.strength += (seen.strengths[index] - self.strength) / self.sightings
        carried = self.sightings > 3 and math.hypot(*self.way / self.extent) > 2
        self.strong |= bool(seen.strengths[index] >= _START or (carried and self.strength >= _CARRIED))

    def box_after(self, seconds: float) -> Floats:
        return shifted(self.box, self.velocity * seconds)


class Tracker:
    def __init__(self, patience: float = PATIENCE_S, first_id: int = 1) -> None:
        """A thing that is hidden in mid-frame for `patience` seconds has left."""
        self.tracks: list[Track] = []
        self.step = 0.0
        """The usual seconds between frames."""
        self._next_id, self._patience = first_id, patience
        self._time: float | None = None
        self._belt = Belt()
        self._paces: deque[float] = deque(maxlen=5)
        """Of the last things to leave, in their own lengths a frame."""
        self._glimpses: deque[float] = deque(maxlen=6)
        """When the last things were seen that came from nowhere, and were gone at once."""

    @property
    def too_slow(self) -> bool:
        """Whether frames come too seldom for the belt."""
        recent = [
            time for time in self._glimpses if time > (self._time or 0) - self._patience - 40 * self.step
        ]
        return sum(pace > 1.15 * FASTEST for pace in self._paces) >= 3 or len(recent) == self._glimpses.maxlen

    def update(
        self, picture: Picture, boxes: Floats, strengths: Floats, appearances: Floats, time: float
    ) -> tuple[list[Track | None], list[Track]]:
        """Give each box's track, and the confirmed tracks that have ended."""
        seen = Sightings(boxes, strengths, appearances, np.array([thumbnail(picture, box) for box in boxes]))
        for track in self.tracks:  # a change of classes may bring another pass's appearances
            if track.appearance.shape != appearances.shape[1:]:
                track.appearance = np.zeros(appearances.shape[1])
        passed = 0.0 if self._time is None else max(time - self._time, 0.0)
        step = self.step or passed
        paused = passed > _DROP_OUT * step
        self._time, self.step = time, 0.8 * step + 0.2 * min(passed, _DROP_OUT * step)
        before = [track.box for track in self.tracks]
        alike = self._likeness(seen)
        shift = self._move(seen, alike, passed, paused=paused)
        owners: list[Track | None] = [None] * len(boxes)
        slips = []
        for row, column in self._pairs(seen, alike):
            owners[column] = track = self.tracks[row]
            if passed and not paused and not track.hidden:
                moved = movement(before[row], boxes[column])
                slips += [moved - track.velocity * passed] * track.strong
                track.velocity = track.velocity + max(0.4, 1 / track.sightings) * (
                    moved / passed - track.velocity
                )
            track.follow(seen, column, time)
        for track in self.tracks:
            if slips and track not in owners and not track.at_edge:  # it slips as those in view have
                track.box = shifted(track.box, np.median(slips, axis=0))
        ended = self._age(picture, [each for each in owners if each], step if paused else passed)
        owners = [track or self._start(seen, column, time, shift) for column, track in enumerate(owners)]
        for track in (each for each in owners if each and each.id is None and each.strong):
            crossing = 1 / max(float(np.abs(track.velocity).max()) * self.step, 1e-9)
            if track.sightings > np.digitize(crossing, _FRAMES_IN_VIEW):
                self.number(track)
        return owners, ended

    def number(self, track: Track) -> None:
        """Give a track the next id."""
        track.id, self._next_id = self._next_id, self._next_id + 1

    def finish(self) -> list[Track]:
        ended, self.tracks = [track for track in self.tracks if track.id is not None], []
        return ended

    def _move(self, seen: Sightings, alike: Floats, passed: float, *, paused: bool) -> Floats:
        """Move the tracks to where they should be now. Gives how far the belt has moved."""
        shift = self._belt.shift(passed)
        moves = np.array([shift if paused else track.velocity * passed for track in self.tracks])
        if self.tracks and len(seen.boxes):
            # A track that has no box may be hidden, whereas a box that has no track came from nowhere.
            weights = [0.5 if each.strong and not each.hidden else 0.2 for each in self.tracks]
            clear = (seen.strengths >= _START) & ~np.array([at_edge(box) for box in seen.boxes])
            weights += np.where(clear, 1.0, 0.3).tolist()
            known = np.array([track.box for track in self.tracks])
            frames = Frames(known, seen.boxes, alike, np.array(weights))
            moves, shift = self._belt.moves(frames, moves, passed, paused=paused)
        for track, move in zip(self.tracks, moves, strict=True):
            track.box = shifted(track.box, move)
            if passed and not paused:
                track.velocity = move / passed
        return shift

    def _start(self, seen: Sightings, index: int, time: float, shift: Floats) -> Track | None:
        """Start a track from a box that has none, unless it is too weak, or part of another thing."""
        box = seen.boxes[index]
        strength = seen.strengths[index]
        if (strength < _CARRIED and not at_edge(box)) or self._is_part(box, weak=strength < _START):
            return None
        fast = (
            self._belt.velocity is not None and (np.abs(self._belt.velocity) * self.step > sizes(box)).any()
        )
        if fast and strength < _START_BESIDE and not at_edge(box):
            shared = intersections(box[None], seen.boxes[seen.strengths > strength])
            if (shared > _BESIDE * areas(box)).any():
                return None
        track = Track(box, seen.appearances[index], box, time)
        track.follow(seen, index, time)
        if self._belt.velocity is not None:
            earlier = shifted(box, -shift)
            track.velocity, track.came_from = self._belt.velocity, earlier if in_view(earlier) < 0.6 else None
        self.tracks.append(track)
        return track

    def _likeness(self, seen: Sightings) -> Floats:
        """Give [tracks, boxes], from 0 to 1."""
        if not self.tracks or not len(seen.boxes):
            return np.zeros((len(self.tracks), len(seen.boxes)))
        cosines = np.array([track.appearance for track in self.tracks]) @ seen.appearances.T
        cosines[[not track.appearance.any() for track in self.tracks]] = 1
        levels = difference(np.array([track.thumbnail for track in self.tracks])[:, None], seen.thumbnails)
        return np.asarray(np.maximum(cosines, 0) * np.exp(-np.square(levels / _UNLIKE) / 2))

    def _pairs(self, seen: Sightings, alike: Floats) -> list[tuple[int, int]]:
        """Pair the best fits first. A lost track may then take a strong box nearby that looks like it."""
        if not self.tracks or not len(seen.boxes):
            return []
        boxes, strong = seen.boxes, seen.strengths >= _START
        known = inside(np.array([track.box for track in self.tracks]), 1, 1)
        confirmed = np.array([[track.id is not None] for track in self.tracks])
        fits = overlaps(known, boxes) * (strong | (alike > 0.3))  # bare ground gives weak boxes too
        lengths = np.maximum(sizes(known)[:, None], sizes(boxes)).clip(1e-6)
        apart = np.linalg.norm((centres(known)[:, None] - centres(boxes)) / lengths, axis=-1)
        # At the edge, the next thing comes in just behind the last.
        within = np.array([[not track.at_edge or not track.hidden] for track in self.tracks]) & ~(
            (boxes < EDGE) & (known[:, None] > EDGE) | (boxes > 1 - EDGE) & (known[:, None] < 1 - EDGE)
        ).any(axis=-1)
        near = (apart < _REACH) & (alike > 0.5) & strong & within & (areas(known) > 0)[:, None]
        scores = np.where(fits >= _LEAST_FIT, 2 + fits + alike / 2 + confirmed / 4, near * (_REACH - apart))
        return _best_first(scores)

    def _age(self, picture: Picture, seen: Sequence[Track], seconds: float) -> list[Track]:
        """Note the belt's flow, and end the tracks that have left. Gives those that were confirmed."""
        if steady := [track.velocity for track in seen if track.strong]:
            self._belt.velocity = np.median(steady, axis=0)
        ended = []
        for track in [track for track in self.tracks if track not in seen]:
            track.hidden += max(seconds, 1e-9)
            if steady and self._belt.velocity is not None and not track.at_edge:
                track.velocity = self._belt.velocity
            in_place = overlap(track.box, track.seen_at) > _LEAST_FIT
            bare = in_place and is_bare(track.thumbnail, thumbnail(picture, track.seen_at))
            track.bare = (track.bare + 1) * bare
            limit = _LEAVING_SECONDS if in_view(track.box) < 0.2 else self._patience
            taken = track.bare > 1 and track.bare * seconds >= _BARE_SECONDS
            if taken or track.hidden > (limit if track.id is not None else 2.5 * seconds):
                self.tracks.remove(track)
                ended += [track] * (track.id is not None)
                self._note_pace(track)
        return ended

    def _note_pace(self, track: Track) -> None:
        if track.strong and track.sightings < 3 and track.came_from is None and not at_edge(track.seen_at):
            self._glimpses.append(track.last_seen)
        elif track.id is not None:
            self._paces.append(float(np.linalg.norm(track.velocity * self.step / track.extent)))

    def _is_part(self, box: Floats, *, weak: bool) -> bool:
        """A box is no new thing if it lies mostly in a tracked one, spans it, or is weak and between two."""
        known = np.array([track.box for track in self.tracks if track.id is not None]).reshape(-1, 4)
        shares = intersections(box[None], known)[0] / np.maximum(np.minimum(areas(known), areas(box)), 1e-9)
        return bool((shares > 0.7).any() or (weak and (shares > 0.05).sum() > 1))


def _best_first(scores: Floats) -> list[tuple[int, int]]:
    pairs = []
    while scores.max(initial=0) > 0:
        row, column = divmod(int(scores.argmax()), scores.shape[1])
        pairs.append((row, column))
        scores[row], scores[:, column] = 0, 0
    return pairs
