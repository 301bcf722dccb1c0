"""Following boxes from frame to frame.

A hidden box moves as those in view do, so it stops with the belt, and time in which no frame came is not
held against it. The usual trackers do neither, and need SciPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mote_edge.runtime.data.boxes import areas, centres, inside, intersections, overlaps, sizes
from mote_edge.runtime.system.types import Floats

CONFIRMED_AFTER = 3
"""Sightings."""
_START = 0.45
"""The strength that starts a track. Weaker boxes only carry one on."""
_LEAST_FIT = 0.25
_REACH = 0.7
"""How far a box that fits no track may be from one that was lost, in its own lengths."""
_DROP_OUT = 4
"""A pause of this many usual steps."""
_CHANCE_FIT = 0.3
_AS_BEFORE = 0.08
"""Added to the fit of moving on as before, since evenly spaced things fit other shifts too."""
_EDGE = 0.02
_LEAVING_SECONDS = 0.5


@dataclass(eq=False)
class Track:
    box: Floats
    """In shares of the frame's sides: where it is or, while it is hidden, where it should be."""
    appearances: Floats
    """A unit vector that describes it."""
    first_seen: float
    last_seen: float
    velocity: Floats = field(default_factory=lambda: np.zeros(2))
    sightings: int = 1
    hidden: float = 0.0
    """Seconds of frames since it was seen."""
    id: int | None = None
    """Given once it is confirmed."""

    @property
    def at_edge(self) -> bool:
        return bool(self.box.min() < _EDGE or self.box.max() > 1 - _EDGE)


class Tracker:
    def __init__(self, patience: float = 3.0, first_id: int = 1) -> None:
        """A thing that is hidden in mid-frame for `patience` seconds has left."""
        self.tracks: list[Track] = []
        self.next_id, self._patience = first_id, patience
        self._time: float | None = None
        self._step: float | None = None
        self._flow: Floats = np.zeros(2)

    def update(
        self, boxes: Floats, strengths: Floats, appearances: Floats, time: float
    ) -> tuple[list[Track | None], list[Track]]:
        """Give each box's track, and the confirmed tracks that have ended."""
        passed = 0.0 if self._time is None else max(time - self._time, 0.0)
        step = self._step or passed
        paused = passed > _DROP_OUT * step
        self._time, self._step = time, 0.8 * step + 0.2 * min(passed, _DROP_OUT * step)
        shifts = np.array([track.velocity * passed for track in self.tracks]).reshape(-1, 2)
        if self.tracks and len(boxes):
            shifts = self._best_shifts(shifts, boxes, appearances, passed, paused=paused)
        before = [track.box for track in self.tracks]
        for track, shift in zip(self.tracks, shifts, strict=True):
            track.box = track.box + np.tile(shift, 2)
        owners: list[Track | None] = [None] * len(boxes)
        for row, column in self._pairs(boxes, strengths, appearances):
            owners[column] = track = self.tracks[row]
            if passed and not paused and not track.hidden:
                moved = _movement(before[row], boxes[column]) / passed
                track.velocity = track.velocity + max(0.4, 1 / track.sightings) * (moved - track.velocity)
            mixed = 0.8 * track.appearances + 0.2 * appearances[column]
            track.box, track.appearances = boxes[column], mixed / max(float(np.linalg.norm(mixed)), 1e-9)
            track.last_seen, track.hidden, track.sightings = time, 0.0, track.sightings + 1
            if track.id is None and track.sightings >= CONFIRMED_AFTER:
                track.id, self.next_id = self.next_id, self.next_id + 1
        ended = self._age([each for each in owners if each], step if paused else passed)
        for column, box in enumerate(boxes):
            if owners[column] is None and strengths[column] >= _START and not self._is_part(box):
                owners[column] = track = Track(box, appearances[column], time, time, self._flow)
                self.tracks.append(track)
        return owners, ended

    def finish(self) -> list[Track]:
        ended, self.tracks = [track for track in self.tracks if track.id is not None], []
        return ended

    def _best_shifts(
        self, shifts: Floats, boxes: Floats, appearances: Floats, passed: float, *, paused: bool
    ) -> Floats:
        """Each track goes on as it did, unless one shift of all fits better: the belt stopped, or jumped."""
        known = np.array([track.box for track in self.tracks])
        alike = np.maximum(np.array([track.appearances for track in self.tracks]) @ appearances.T, 0) ** 2

        def fit(moves: Floats) -> float:
            """Average how well each box is matched, of those that should be in view both then and now."""
            moved, back = known + np.tile(moves, 2), boxes - np.tile(moves.mean(axis=0), 2)
            fits = overlaps(inside(moved, 1, 1), boxes) * alike
            weights = np.concatenate([_in_view(moved), _in_view(back)])
            best = np.concatenate([fits.max(axis=1), fits.max(axis=0)])
            return float(weights @ best + _CHANCE_FIT) / (float(weights.sum()) + 1)

        options, odds = [shifts, np.zeros_like(shifts)], [_AS_BEFORE, 0.0]
        if paused and (speed := float(np.linalg.norm(self._flow))):  # it may have run for part of the pause
            lengths = np.arange(0, min(1.3 * speed * passed, 1), 0.02)
            options += [np.broadcast_to(self._flow / speed * length, shifts.shape) for length in lengths]
            odds += list(2 * _AS_BEFORE * np.exp(-np.square((lengths / (speed * passed) - 1) / 0.25)))
        return options[int(np.argmax([fit(each) + more for each, more in zip(options, odds, strict=True)]))]

    def _pairs(self, boxes: Floats, strengths: Floats, appearances: Floats) -> list[tuple[int, int]]:
        """Pair the best fits first. A lost track may then take a strong box nearby that looks like it."""
        if not self.tracks:
            return []
        known = inside(np.array([track.box for track in self.tracks]), 1, 1)
        alike = np.array([track.appearances for track in self.tracks]) @ appearances.T
        confirmed = np.array([[track.id is not None] for track in self.tracks])
        fits = overlaps(known, boxes)
        lengths = np.maximum(sizes(known)[:, None], sizes(boxes)).clip(1e-6)
        apart = np.linalg.norm((centres(known)[:, None] - centres(boxes)) / lengths, axis=-1)
        # At the edge, the next thing comes in just behind the last.
        within = np.array([[not track.at_edge or not track.hidden] for track in self.tracks]) & ~(
            (boxes < _EDGE) & (known[:, None] > _EDGE) | (boxes > 1 - _EDGE) & (known[:, None] < 1 - _EDGE)
        ).any(axis=-1)
        near = (apart < _REACH) & (alike > 0.7) & (strengths >= _START) & within
        scores = np.where(fits >= _LEAST_FIT, 2 + fits + alike / 2 + confirmed / 4, near * (_REACH - apart))
        return _best_first(scores)

    def _age(self, seen: Sequence[Track], seconds: float) -> list[Track]:
        if steady := [track.velocity for track in seen if track.sightings >= CONFIRMED_AFTER]:
            self._flow = np.median(steady, axis=0)
        ended = []
        for track in [track for track in self.tracks if track not in seen]:
            track.hidden += max(seconds, 1e-9)
            if steady and not track.at_edge:
                track.velocity = self._flow
            gone = _in_view(track.box) < 0.2
            limit = _LEAVING_SECONDS if gone else self._patience
            if track.hidden > (limit if track.id is not None else 2.5 * seconds):
                self.tracks.remove(track)
                ended += [track] * (track.id is not None)
        return ended

    def _is_part(self, box: Floats) -> bool:
        """A box that lies mostly in a tracked one, or spans it, is no new thing."""
        known = np.array([track.box for track in self.tracks if track.id is not None]).reshape(-1, 4)
        smaller = np.maximum(np.minimum(areas(known), areas(box)), 1e-9)
        return bool((intersections(box[None], known)[0] / smaller > 0.7).any())


def _in_view(boxes: Floats) -> Floats:
    return areas(inside(boxes, 1, 1)) / np.maximum(areas(boxes), 1e-9)


def _movement(before: Floats, after: Floats) -> Floats:
    """A side that the frame's edge cuts off says nothing of how a thing moves."""
    free = (np.minimum(before, after) > _EDGE) & (np.maximum(before, after) < 1 - _EDGE)
    return np.asarray(
        ((after - before) * free).reshape(2, 2).sum(axis=0) / free.reshape(2, 2).sum(axis=0).clip(1)
    )


def _best_first(scores: Floats) -> list[tuple[int, int]]:
    pairs = []
    while scores.max(initial=0) > 0:
        row, column = divmod(int(scores.argmax()), scores.shape[1])
        pairs.append((row, column))
        scores[row], scores[:, column] = 0, 0
    return pairs
