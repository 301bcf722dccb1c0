"""What every head does. To add one, write `heads/NAME/head.py` with a subclass of `Head` called `HEAD`.

Stores, updates, backups and merging treat a head's summaries as plain arrays, and need no change for it.
"""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from mote_edge.runtime.classes.device_catalogue import Catalogue, DeviceClass
from mote_edge.runtime.classes.examples import Example, Lesson, digest
from mote_edge.runtime.classes.spaces import Space
from mote_edge.runtime.classes.store import ExampleStore
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.system.progress import Advance, progress
from mote_edge.runtime.system.types import Arrays

if TYPE_CHECKING:  # models and updates are handled without OpenCV
    from mote_edge.runtime.encoder.encoder import Encoder

HEADS = tuple(each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.ispkg)


class Host(Protocol):
    """The device, as a head sees it."""

    @property
    def bundle(self) -> BundleGraph: ...
    @property
    def store(self) -> ExampleStore: ...
    @property
    def encoder(self) -> Encoder: ...
    @property
    def rule(self) -> Rule: ...
    @property
    def shipped(self) -> ClassStatistics | None: ...


class Head(ABC):
    """One job that is learned from examples. It keeps a summary of each lesson, and answers from those.

    A summary depends on its lesson's examples alone. So once an example is removed, the lesson is
    summarised again, and it is as if the example had never been there.
    """

    name: ClassVar[str]

    def __init__(self, host: Host) -> None:
        self.host = host
        self.advance: Advance = lambda _: None
        """`learn` calls it with the number of examples that it has done."""
        self._summaries: dict[tuple[int, str, str], Arrays] = {}

    @staticmethod
    @abstractmethod
    def space_of(bundle: BundleGraph) -> Arrays:
        """Describe the features that it learns from, as a `Space` takes them."""

    @abstractmethod
    def usable(self, lesson: Lesson) -> set[int]:
        """Give the ids of the examples that it can learn from with this bundle."""

    @abstractmethod
    def learn(self, owner: DeviceClass, lesson: Lesson, examples: Sequence[Example]) -> Arrays | None:
        """Summarise some usable examples. None if all turn out to be damaged."""

    @abstractmethod
    def answerer(self, catalogue: Catalogue, choices: Choices) -> Any:
        """Give what answers for pictures, from the bundle's classes and the lessons' summaries."""

    @staticmethod
    @abstractmethod
    def join(summaries: Sequence[Arrays], backbone: str) -> Arrays | None:
        """Pool one class's summaries. Those for another backbone are left out."""

    @staticmethod
    @abstractmethod
    def check(summary: Arrays, space: Arrays) -> None:
        """Raise `KeyError`, `TypeError` or `ValueError` unless a summary from outside is one of a space."""

    def variant(self, owner: DeviceClass, lesson: Lesson) -> str:
        """Name anything beside the examples that a summary depends on."""
        return ""

    def is_outdated(self, summary: Arrays) -> bool:
        """Tell whether this bundle could make a better summary. It still serves if pictures are lacking."""
        return False

    def forget(self, catalogue: Catalogue) -> None:
        """Free the memory of the summaries that are no longer needed."""
        needed = {
            self._name(owner, lesson)
            for owner in (*catalogue.classes, catalogue.others)
            for lesson in owner.lessons
        }
        self._summaries = {name: each for name, each in list(self._summaries.items()) if name in needed}

    @cached_property
    def space(self) -> Space:
        return Space(self.name, self.space_of(self.host.bundle), self.host.store.spaces(self.name))

    def summaries(self, owner: DeviceClass) -> list[tuple[Lesson, Arrays]]:
        """Give those of a class that the bundle lacks, in an order that owes nothing to their history."""
        lessons = sorted(
            owner.new_lessons(self.name), key=lambda each: each.key if each.pooled else each.digest(self.name)
        )
        return [(lesson, found) for lesson in lessons if (found := self.summary(owner, lesson))]

    def prepare(self, catalogue: Catalogue, title: str) -> None:
        """Summarise every lesson that has no summary yet, and show the progress under a title."""
        waiting = [
            (owner, lesson)
            for owner in (*catalogue.classes, catalogue.others)
            for lesson in owner.new_lessons(self.name)
            if not self._ready(owner, lesson)
        ]
        if waiting:
            with progress(title, sum(lesson.photos(self.name) for _, lesson in waiting)) as self.advance:
                for owner, lesson in waiting:
                    self.summary(owner, lesson)
            self.advance = lambda _: None

    def summary(self, owner: DeviceClass, lesson: Lesson) -> Arrays | None:
        """Read it, or else learn it. None if the lesson has nothing that fits this bundle."""
        if found := self._ready(owner, lesson):
            return found
        store, usable, every = self.host.store, self.usable(lesson), lesson.examples_for(self.name)
        if not (examples := [each for each in every if each.id in usable]):
            return None
        key = f"{digest(each.key for each in examples)} {self.variant(owner, lesson)}"
        found = self._stored(lesson, key)
        if not found and (found := self.learn(owner, lesson, examples)):
            store.keep_summary(lesson, self.space, key, found)
        if found and len(examples) == len(every):  # else the missing pictures may be given at any time
            self._summaries[self._name(owner, lesson)] = found
        return found

    def unusable(self, owner: DeviceClass, lesson: Lesson) -> int:
        """Count the photos of a lesson that have to be taught again for this bundle. It learns nothing."""
        if self._name(owner, lesson) in self._summaries:
            return 0
        lacking = self._lacking(lesson)
        return 0 if lacking and self._ready(owner, lesson) else lacking

    def _lacking(self, lesson: Lesson) -> int:
        usable = self.usable(lesson) & {each.id for each in lesson.examples_for(self.name)}
        return lesson.photos(self.name) - len(usable)

    def _stored(self, lesson: Lesson, key: str) -> Arrays | None:
        found = self.host.store.summary(lesson, self.space.key, key)
        return None if found and self.is_outdated(found) and not self._lacking(lesson) else found

    def _ready(self, owner: DeviceClass, lesson: Lesson) -> Arrays | None:
        """A summary that was not made here, as from a taught file, has no variant and serves for all."""
        name, stored = self._name(owner, lesson), partial(self._stored, lesson)
        if found := self._summaries.get(name) or stored(name[-1]) or stored(lesson.digest(self.name)):
            self._summaries[name] = found
        return found

    def _name(self, owner: DeviceClass, lesson: Lesson) -> tuple[int, str, str]:
        return lesson.id, lesson.key, f"{lesson.digest(self.name)} {self.variant(owner, lesson)}"


def head_named(name: str) -> type[Head]:
    """A head is imported on first use, so that a device which only labels loads no other."""
    head: type[Head] = import_module(f"{__package__}.{name}.head").HEAD
    return head
