"""Telling that a camera is covered, dark, blinded, blurred or moved, by comparing it with its own past.

The past is a running mean of what the picture's cells have looked like. Cells whose edges have stayed put
are the background, and only they are compared, so the things that come and go play no part.
"""

from __future__ import annotations

import base64
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from mote_edge.runtime.system.arrays import packed, unpacked
from mote_edge.runtime.system.types import Floats, Mask, Picture

CAUSES = {
    "covered": "the picture has lost what it used to show, so the lens may be covered.",
    "dark": "the picture is dark, so the light may be off or the lens covered.",
    "blinded": "the picture is washed out, so a light may be shining into the lens.",
    "blurred": "the picture is less sharp than it was. Clean the lens, and check its focus.",
    "moved": "the background is not where it was, so the camera may have been moved.",
}
EVERY_S = 1.0
_LASTING, _CLEAR = 10, 3
"""A problem is found after so many bad looks, nearly in a row, and clears after so many good ones."""
_SETTLED = 600
"""A moved camera's view becomes its past after so many looks."""
_FEWEST_LOOKS, _LIGHT_MEMORY, _MEMORY = 3, 60, 1800
_COLUMNS, _ROWS, _CELL, _FINER = 8, 5, 10, 4
_BORDER = np.pad(np.zeros((_ROWS - 2, _COLUMNS - 2), bool), 1, constant_values=True).ravel()
_FEWEST_CELLS = 3
_EDGE = 0.03
"""A slope of this much, as a share of the brightness, counts as half an edge."""
_REACH = 32
"""The longest shift that is tried, in pixels of the coarse picture."""
_BLACK, _DIM, _DUSK, _GLARE, _WHITE = 12, 30, 60, 215, 245
"""Levels, of 255."""


class Look(NamedTuple):
    """What one picture is like or, as a mean of many, what a camera's usually is."""

    light: Floats
    """The mean level, and the share of the picture that is white."""
    edges: Floats
    """[rows, columns, 2]: slopes on a coarse grid, of a length up to 1 whatever the light."""
    energy: Floats
    """[cells]: the mean square of those."""
    levels: Floats
    """[cells]: the log of each cell's level."""
    sharpness: Floats
    """[cells]: the log of fine slopes' energy over that of coarse ones."""

    @classmethod
    def of(cls, picture: Picture) -> Look:
        size = _COLUMNS * _CELL, _ROWS * _CELL
        step = max(1, picture.shape[1] // (2 * _FINER * size[0]))
        small = cv2.resize(
            picture[::step, ::step], (_FINER * size[0], _FINER * size[1]), interpolation=cv2.INTER_AREA
        )
        brightest = cv2.max(cv2.max(small[..., 0], small[..., 1]), small[..., 2])
        grey = np.log(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY).astype(np.float32) + 8)
        coarse = np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), np.float32)
        slopes = _slopes(coarse)
        edges = slopes / np.sqrt(np.square(slopes).sum(axis=-1, keepdims=True) + _EDGE**2)
        fine, soft = (
            _cells(np.square(_slopes(each))) + 1e-7
            for each in (grey, np.asarray(cv2.blur(grey, (7, 7)), np.float32))
        )
        light = np.array([np.mean(brightest), np.mean(brightest >= _WHITE)], np.float32)
        return cls(light, edges, _cells(np.square(edges)), _cells(coarse), np.log(fine / soft))


class CameraWatch:
    """Give it a picture about once a second."""

    def __init__(self, saved: str | None = None) -> None:
        """`saved` is from an earlier run, so that a cover or a move since then is noticed."""
        self.problem: str | None = None
        self._past: Look | None = None
        self._looks = self._good = self._bad = 0
        self._doubtful: deque[Look] = deque(maxlen=3 * _LASTING)
        """The looks since a problem was first suspected. They join the past if no problem comes of them."""
        if saved and (arrays := unpacked(base64.b64decode(saved))):
            self._looks = int(arrays.pop("looks")[0])
            self._past = Look(**{name: part.astype(np.float32) for name, part in arrays.items()})

    def saved(self) -> str | None:
        if self._past is None:
            return None
        arrays = {name: part.astype(np.float16) for name, part in self._past._asdict().items()}
        return base64.b64encode(packed(arrays | {"looks": np.array([self._looks])})).decode()

    def see(self, picture: Picture) -> None:
        look = Look.of(picture)
        found = _judge(look, self._past if self._looks >= _FEWEST_LOOKS else None)
        restless = found == "moved" and self._doubtful and _likeness(look, self._doubtful[0]) < 0.5
        if found and (self.problem or not restless):
            self._good, self._bad = 0, self._bad + 1
            self._doubtful.append(look)
            if found == self.problem == "moved" and self._bad > _SETTLED:
                self.accept()
            elif self._bad % _LASTING == 0:
                self.problem = found
        elif self.problem:
            self._good += 1
            if self._good >= _CLEAR:
                self.problem, self._bad = None, 0
                self._doubtful.clear()
        else:
            self._bad = max(0, self._bad - _CLEAR)
            self._doubtful.append(look)
            while self._doubtful and not self._bad:
                self._learn(self._doubtful.popleft())

    def accept(self) -> None:
        """Forget the past, so that what the camera shows from now on is normal."""
        self.problem, self._past, self._looks, self._bad = None, None, 0, 0
        self._doubtful.clear()

    def _learn(self, look: Look) -> None:
        self._looks = min(self._looks + 1, _MEMORY)
        quick, slow = 1 / min(self._looks, _LIGHT_MEMORY), 1 / self._looks
        past, rates = self._past or look, (quick, slow, slow, quick, slow)
        self._past = Look(
            *(old + rate * (new - old) for old, new, rate in zip(past, look, rates, strict=True))
        )


def _judge(look: Look, past: Look | None) -> str | None:
    (level, white), (usual, usually_white) = look.light, (past or look).light
    if level < _BLACK or level < min(_DUSK, 0.3 * usual):
        return "dark"
    if white > min(0.98, usually_white + 0.4) or level > max(_GLARE, 1.35 * usual):
        return "blinded"
    if past is None or level < _DIM:
        return None
    steady = _cells(np.square(past.edges))
    background: Mask = (steady > 0.03) & (steady > 0.6 * past.energy)
    if (background & _BORDER).sum() < _FEWEST_CELLS:  # it may only be a thing that lies on a bare belt
        return None
    same = background & (_cells(look.edges * past.edges) > 0.6 * np.sqrt(steady * look.energy))
    same &= look.energy > 0.1 * steady
    share = same.sum() / background.sum()
    if share < 0.25 and look.energy.sum() < 0.5 * steady.sum():
        return "covered"
    if same.any() and share < 0.7:  # by part: the rest keeps its level, and this has another and no edge
        change = look.levels - past.levels
        if np.mean((np.abs(change - np.median(change[same])) > 0.4) & (look.energy < 0.1) & ~same) >= 0.4:
            return "covered"
    if share < 0.25 or _is_shifted(look, past):
        return "moved"
    lost = (past.sharpness - look.sharpness)[same]
    return "blurred" if np.median(lost) > 0.5 * max(float(np.median(past.sharpness[same])), 0.6) else None


def _is_shifted(look: Look, past: Look) -> bool:
    """Say whether the past fits much better somewhere else than in its own place."""
    padded = np.pad(look.edges, ((_REACH, _REACH), (_REACH, _REACH), (0, 0)))
    fits = cv2.matchTemplate(padded, past.edges, cv2.TM_CCORR)
    fits = fits / (np.linalg.norm(look.edges) * np.linalg.norm(past.edges) + 1e-6)
    near = fits[_REACH - 1 : _REACH + 2, _REACH - 1 : _REACH + 2].max()
    return bool(fits.max() > max(0.4, near + 0.1))


def _likeness(one: Look, other: Look) -> float:
    lengths = np.linalg.norm(one.edges) * np.linalg.norm(other.edges)
    return float((one.edges * other.edges).sum() / (lengths + 1e-6))


def _slopes(grey: Floats) -> Floats:
    return np.dstack([cv2.Sobel(grey, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (1, 0)])


def _cells(values: Floats) -> Floats:
    """Give each cell's mean, summed over any last axis."""
    means = cv2.resize(values, (_COLUMNS, _ROWS), interpolation=cv2.INTER_AREA)
    return np.asarray(means.reshape(_ROWS * _COLUMNS, -1).sum(axis=1))
