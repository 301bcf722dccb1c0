"""What a device was taught: examples, the lessons that brought them, and the changes that can be undone."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.boxes import overlaps

MOST_EXAMPLES = 100_000
"""On one device."""
LABEL, FIND, INSPECT = "label", "find", "inspect"
"""The names of the heads."""
OTHER = "\0other"
"""In place of a class's name, for pictures that show none of the classes. No class can have this name."""
OTHER_ID = 0
"""The class id of such pictures' lessons."""
Box = tuple[float, float, float, float]
"""x0, y0, x1, y1, as shares of the photo's sides."""


class Example(NamedTuple):
    """A photo, or a box in one, that shows a class."""

    id: int
    lesson: int
    photo: str
    """The hash of the photo's pixels."""
    box: str
    """A `Box` as JSON, or "" for the whole photo."""
    heads: str
    """The names of the heads that learn from it, with spaces between."""
    origin: str
    """The file or the camera that it came from."""
    time: float
    details: str
    """JSON: what else a head needs in order to learn from it."""
    change: int = 0

    @property
    def key(self) -> str:
        """It is the same on any device, and also names the example's picture."""
        return self.photo + self.box


@dataclass(frozen=True)
class Lesson:
    """The examples of one class that one command brought. Each head keeps one summary of them."""

    id: int
    key: str
    """It never changes, and is the same on any device. A model lists the keys that it has merged."""
    class_id: int
    heads: str
    pooled: int
    """If it came as statistics with no examples: how many photos those stand for. Otherwise 0."""
    examples: list[Example] = field(default_factory=list)
    """In the order of their keys."""
    feedback: bool = False
    """Whether its examples are sales. They come and go, and are never corrections."""
    _digests: dict[str, str] = field(default_factory=dict, repr=False, compare=False)

    def examples_for(self, head: str) -> list[Example]:
        return [each for each in self.examples if head in each.heads]

    def digest(self, head: str) -> str:
        """Hash the examples that a head learns from."""
        if head not in self._digests:
            self._digests[head] = digest(each.key for each in self.examples_for(head))
        return self._digests[head]

    def photos(self, head: str) -> int:
        return (self.pooled or len(self.examples_for(head))) if head in self.heads else 0


@dataclass
class StoredClass:
    """A class that was taught, renamed or forgotten on this device."""

    id: int
    names: list[str]
    """All that it has had here, the present one last."""
    bundle_name: str | None
    """The bundle's name for it, once it is known to be one of the bundle's classes."""
    bundle_id: int | None
    """Its id in the bundle, if the bundle had it first."""
    background: bool | None = None
    """None leaves that to the bundle."""
    hidden: bool = False
    """Whether the bundle's own statistics of it were forgotten."""
    lessons: list[Lesson] = field(default_factory=list)


class Change(NamedTuple):
    id: int
    text: str
    """Such as "teach apple, pear"."""
    time: float


@dataclass(frozen=True)
class Taught:
    """One state of a device's store, without its pictures and features."""

    version: str = ""
    """It changes with every change."""
    classes: list[StoredClass] = field(default_factory=list)
    others: list[Lesson] = field(default_factory=list)
    """The lessons of pictures that show none of the classes."""
    changes: list[Change] = field(default_factory=list)
    """Those that can be undone, oldest first."""
    keeps_pictures: bool = True


def digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


def same_place(first: str, second: str) -> bool:
    """Tell whether two examples of one photo show the same thing. Each is given by its `box`."""
    if not (first and second):
        return first == second
    return bool(overlaps(np.array([json.loads(first)]), np.array([json.loads(second)])).item() >= 0.5)


def in_words(name: str) -> str:
    return "other things" if name == OTHER else name
