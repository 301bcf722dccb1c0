"""Finding how far a belt has moved between two frames, from the boxes in both.

On a fast belt a thing does not overlap its last box, and the next thing may. So no box is paired by itself:
each likely shift is tried on all of them at once. Boxes are in shares of the frame's sides.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.boxes import areas, inside, overlaps, shifted, sizes
from mote_edge.runtime.system.types import Floats

EDGE = 0.02
"""A side this near the frame's edge may be cut off by it."""
_CHANCE_FIT = 0.3
_GOOD_FIT = 0.75
_AS_BEFORE = 0.2
"""Added to the fit of moving on as before, since evenly spaced things fit other shifts too."""
_KEEP = 0.03
"""Added besides if each thing keeps its own velocity."""
_FADING = 0.03
"""What a rival of the best shift loses in each frame."""
_SPEED_SPREAD = 0.3
"""The share by which a belt's step may differ from the last, and still be as before."""
_JUMP = 0.055
"""Taken from the fit of any other shift, for each length of a thing."""
_SLOWING = 0.12
"""Taken besides for each length by which it falls short, since the things behind offer such shifts."""
_FAST = 0.5
"""Lengths in a frame."""
_LEAST_LIKENESS = 0.35
_MOST_SHIFTS = 40


@dataclass
class Frames:
    """The tracks' boxes, and those of the next frame."""

    known: Floats
    boxes: Floats
    likeness: Floats
    """[known, boxes], from 0 to 1."""
    weights: Floats
    """How much it matters that each is matched: the known, and then the new."""

    @cached_property
    def length(self) -> Floats:
        """The usual width and height of a thing."""
        return np.asarray(np.median(sizes(self.boxes), axis=0).clip(1e-3))

    def lengths(self, shift: Floats) -> float:
        return math.hypot(*shift / self.length)

    def spreads(self, shift: Floats, other: Floats) -> float:
        """Give how far a shift is from another, in units of what a belt's steps differ by."""
        return self.lengths(shift - other) / (0.1 + _SPEED_SPREAD * self.lengths(other))

    def fits(self, moves: Floats, shifts: Floats) -> Floats:
        """Average how well each box is matched, of those that should be in view both then and now.

        It tries several [trials, known, 2] moves at once, each with the belt's shift.
        """
        moved, back = shifted(self.known, moves), shifted(self.boxes, -shifts[:, None])
        fits = overlaps(inside(moved, 1, 1), shifted(inside(back, 1, 1), shifts[:, None])) * self.likeness
        weights = self.weights * in_view(np.concatenate([moved, back], axis=1))
        best = np.concatenate([fits.max(axis=2), fits.max(axis=1)], axis=1)
        return np.asarray(((weights * best).sum(axis=1) + _CHANCE_FIT) / (weights.sum(axis=1) + 1))

    def shifts(self) -> list[Floats]:
        """List the shifts that move a box onto one that looks like it, the likest first."""
        pairs = np.argsort(-self.likeness, axis=None)[: int((self.likeness > _LEAST_LIKENESS).sum())]
        rows, columns = np.unravel_index(pairs[:_MOST_SHIFTS], self.likeness.shape)
        return list(map(movement, self.known[rows], self.boxes[columns]))


class _Option(NamedTuple):
    score: float
    moves: Floats
    """Of each known box."""
    shift: Floats
    """Of the belt."""


class Belt:
    """The velocity that the things in view share, and the others that recent frames have not ruled out.

    One missed box can make a wrong shift fit best. Its rivals are kept, so that later frames can undo that.
    """

    def __init__(self) -> None:
        self.velocity: Floats | None = None
        """None until a thing has been seen twice."""
        self._rivals: list[tuple[Floats, float]] = []
        """Velocities, each with what is added to its fit."""
        self._running: Floats | None = None
        """Its last fast velocity, at which it is likely to start again."""

    def shift(self, seconds: float) -> Floats:
        return np.zeros(2) if self.velocity is None else self.velocity * seconds

    def moves(
        self, frames: Frames, expected: Floats, seconds: float, *, paused: bool
    ) -> tuple[Floats, Floats]:
        """Give how far each known box has moved in some seconds, and how far the belt has.

        `expected` is how far each would have, had it gone on as before. In a pause, a belt may stop.
        """
        usual = self.shift(seconds)
        as_before = float(frames.fits(expected[None], usual[None])[0])
        if not paused and frames.lengths(usual) > _FAST:
            self._running = self.velocity
        if not seconds or (as_before > _GOOD_FIT and not self._rivals):
            return expected, usual
        known = [*self._rivals, (self.velocity, _AS_BEFORE), (self._running, _AS_BEFORE / 2)]
        priors = [(velocity * seconds, bonus) for velocity, bonus in known if velocity is not None]
        heading = usual / frames.length / (frames.lengths(usual) + 0.1)

        def bonus(shift: Floats) -> float:
            slowing = (
                max(0.0, float((usual - shift) / frames.length @ heading))
                if shift.any() and not paused
                else 0
            )
            jump = -_JUMP * min(frames.lengths(shift - usual), frames.lengths(shift)) - _SLOWING * slowing
            near = [
                (most - jump) * np.exp(-(frames.spreads(shift, prior) ** 2) / 2) for prior, most in priors
            ]
            return float(jump + max(near, default=0))

        # A thing in someone's hand goes its own way, whatever the belt does.
        own = np.array([(each - usual) * (frames.spreads(each, usual) > 1) for each in expected])
        options = [_Option(as_before + bonus(usual) + _KEEP, expected, usual)]
        shifts = np.array([np.zeros(2), *(prior for prior, _ in priors), *frames.shifts()])
        for shift, fit in zip(shifts, frames.fits(shifts[:, None] + own, shifts).tolist(), strict=True):
            options.append(_Option(fit + bonus(shift), shift + own, shift))
        best, *others = sorted(options, key=lambda option: -option.score)
        kept, self._rivals = [best.shift], []
        for score, _, shift in others:
            left = _AS_BEFORE - _FADING - (best.score - score)
            if left > 0 and all(frames.spreads(shift, other) > 2 for other in kept):
                kept.append(shift)
                self._rivals.append((shift / seconds, left))
        return best.moves, best.shift


def at_edge(box: Floats) -> bool:
    sides = box.tolist()
    return bool(min(sides) < EDGE or max(sides) > 1 - EDGE)


def in_view(boxes: Floats) -> Floats:
    """Give the share of each box that lies in the frame."""
    return areas(inside(boxes, 1, 1)) / np.maximum(areas(boxes), 1e-9)


def movement(before: Floats, after: Floats) -> Floats:
    """Give how far a box has moved, by those of its sides that the frame's edge cuts off neither time."""
    sides, moves = list(zip(before.tolist(), after.tolist(), strict=True)), []
    for pairs in (sides[::2], sides[1::2]):
        free = [pair for pair in pairs if min(pair) > EDGE and max(pair) < 1 - EDGE] or pairs
        moves.append(sum(now - then for then, now in free) / len(free))
    return np.array(moves)
