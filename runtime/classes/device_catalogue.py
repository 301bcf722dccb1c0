"""A bundle's classes and those that were taught on the device, as one catalogue."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mote_edge.runtime.classes.catalogue import (
    FIRST_LOCAL_ID,
    KnownClass,
    Task,
    Tasks,
    check_class_count,
    classes_of,
    columns_by_name,
    did_you_mean,
)
from mote_edge.runtime.classes.changes import Draft
from mote_edge.runtime.classes.examples import LABEL, OTHER, OTHER_ID, Lesson, StoredClass, Taught
from mote_edge.runtime.data.names import class_name
from mote_edge.runtime.system.errors import MoteError

LOCAL_TASK = "taught"


@dataclass(frozen=True)
class DeviceClass:
    known: KnownClass
    """With the id and the name that answers give."""
    in_bundle: KnownClass | None
    """The same class as the bundle lists it."""
    stored: Sequence[StoredClass]
    """Its rows in the store. There are several if a bundle has shown two taught classes to be one."""
    lessons: Sequence[Lesson]

    @property
    def name(self) -> str:
        return self.known.name

    @property
    def shipped(self) -> KnownClass | None:
        """The bundle's class, unless its statistics were forgotten here."""
        return None if any(each.hidden for each in self.stored) else self.in_bundle

    @cached_property
    def lesson_sizes(self) -> tuple[int, int]:
        """The number of photos in its largest lesson, and in all. Feedback is left out."""
        sizes = [lesson.photos(LABEL) for lesson in self.lessons if not lesson.feedback]
        return max(sizes, default=0), sum(sizes)

    def is_known_to(self, head: str, photos: int = 1) -> bool:
        """Tell whether a head other than labelling has it from the bundle, or from a lesson of some size."""
        taught = any(lesson.photos(head) >= photos for lesson in self.lessons)
        return taught or bool(self.shipped and head in self.shipped.heads)

    def new_lessons(self, head: str) -> list[Lesson]:
        """List the lessons for a head that the bundle's statistics do not hold already."""
        merged = self.shipped.lessons if self.shipped else ()
        return [each for each in self.lessons if head in each.heads and each.key not in merged]


class Catalogue:
    """It depends on what the store holds, and not on the order in which that came.

    A taught class is one of the bundle's if the model has merged a lesson of it, or if they share a name.
    """

    def __init__(self, bundle_tasks: Tasks, taught: Taught) -> None:
        self.bundle_tasks, self.taught = bundle_tasks, taught
        self.others = DeviceClass(KnownClass(OTHER_ID, OTHER), None, (), taught.others)
        """The pictures that show none of the classes."""
        self._every = _with_distinct_ids(_matched([known for known, _ in classes_of(bundle_tasks)], taught))
        self.classes = [each for each in self._every if each.shipped or each.lessons]
        """The bundle's in its order, and then the device's own by name."""
        self._columns = columns_by_name([each.known for each in self.classes])
        self._new_ids: list[int] = []
        check_class_count(len(self.classes))

    def get(self, name: str) -> DeviceClass | None:
        """Find a class by its name, or by a former one."""
        if name == OTHER:
            return self.others
        return self.classes[self._columns[name]] if name in self._columns else None

    def require(self, text: str) -> DeviceClass:
        name = text if text == OTHER else class_name(text)
        if found := self.get(name):
            return found
        hint = did_you_mean(name, [each.name for each in self.classes])
        raise MoteError(f'there is no class "{name}". {hint or "`mote-edge info --bundle DIR` lists them."}')

    def tasks(self, classes: Collection[DeviceClass]) -> Tasks:
        """Put some classes in their tasks. An empty task stays, as its expert has a place in the graph."""
        shown = {each.shipped.id: each.known for each in classes if each.shipped}
        tasks = [
            replace(task, classes=tuple(shown[known.id] for known in task.classes if known.id in shown))
            for task in self.bundle_tasks
        ]
        local = sorted((each.known for each in classes if not each.shipped), key=lambda known: known.name)
        return (*tasks, Task(FIRST_LOCAL_ID, LOCAL_TASK, tuple(local), None, ()))

    def stored_ids(self, draft: Draft, found: DeviceClass) -> list[int]:
        """Give a class's ids in the store. A class of the bundle gets a row there on first use."""
        if found is self.others:
            return [OTHER_ID]
        if found.in_bundle and not found.stored:
            return [self._add_row(draft, found.name, found.in_bundle)]
        for each in found.stored:
            if found.in_bundle and each.bundle_name != found.in_bundle.name:
                draft.link(each.id, found.in_bundle.name)
        return [each.id for each in found.stored]

    def add_class(self, draft: Draft, name: str, wanted_id: int | None = None) -> int:
        """Give the store's id for a new class. One that was forgotten gets the id that it had."""
        if earlier := next((each for each in self._every if each.name == name), None):
            return self.stored_ids(draft, earlier)[0]
        return self._add_row(draft, name, None, wanted_id)

    def _add_row(self, draft: Draft, name: str, known: KnownClass | None, wanted: int | None = None) -> int:
        taken = {*(each.id for each in self.taught.classes), *self._new_ids}
        taken |= {each.known.id for each in self._every}
        self._new_ids.append(free_id(name, taken, wanted))
        draft.add_class(self._new_ids[-1], name, known)
        return self._new_ids[-1]


def free_id(name: str, taken: Collection[int], wanted: int | None = None) -> int:
    """Take an id from a name, so that devices which are taught the same class give it the same id."""
    first = wanted if wanted and wanted >= FIRST_LOCAL_ID else zlib.crc32(name.encode())
    ids = (FIRST_LOCAL_ID + number % FIRST_LOCAL_ID for number in itertools.count(first))
    return next(each for each in ids if each not in taken)


def _matched(shipped: Sequence[KnownClass], taught: Taught) -> list[DeviceClass]:
    by_name = columns_by_name(shipped)
    by_lesson = {key: column for column, known in enumerate(shipped) for key in known.lessons}
    rows: list[list[StoredClass]] = [[] for _ in shipped]
    loose: list[StoredClass] = []
    for stored in taught.classes:
        merged = (by_lesson[lesson.key] for lesson in stored.lessons if lesson.key in by_lesson)
        column = next(merged, by_name.get(stored.bundle_name or ""))
        (loose if column is None else rows[column]).append(stored)
    names = _names_here(shipped, rows)
    # A name that was given up here is free for another class.
    columns = {name: column for name, column in by_name.items() if names[column] == shipped[column].name}
    columns |= {name: column for column, name in enumerate(names)}
    local = []
    for stored in loose:
        if (column := columns.get(stored.names[-1])) is None:
            local.append(_device_class(stored.names[-1], None, [stored]))
        else:
            rows[column].append(stored)
    return [*map(_device_class, names, shipped, rows), *sorted(local, key=lambda each: each.name)]


def _names_here(shipped: Sequence[KnownClass], rows: Sequence[Sequence[StoredClass]]) -> list[str]:
    """A name given on the device counts, unless the model has renamed it since or another class has it."""
    wanted = [
        next(
            (row.names[-1] for row in own if row.names[1:] and row.names[-1] not in known.former_names), None
        )
        for known, own in zip(shipped, rows, strict=True)
    ]
    taken = {
        known.name
        for known, name, own in zip(shipped, wanted, rows, strict=True)
        if name is None and not any(row.hidden for row in own)
    }
    return [
        known.name if name is None or name in taken else name
        for known, name in zip(shipped, wanted, strict=True)
    ]


def _device_class(name: str, in_bundle: KnownClass | None, stored: Sequence[StoredClass]) -> DeviceClass:
    if in_bundle and not stored:
        return DeviceClass(in_bundle, in_bundle, (), ())
    # A class keeps the id under which this device first knew it.
    own_ids = [each.id for each in stored if each.bundle_id is None]
    class_id = own_ids[0] if own_ids else in_bundle.id if in_bundle else stored[0].bundle_id or 0
    base = in_bundle or KnownClass(class_id, name)
    earlier = (*base.former_names, base.name, *(old for each in stored for old in each.names))
    marks = [each.background for each in stored if each.background is not None]
    known = replace(
        base,
        id=class_id,
        name=name,
        background=any(marks) if marks else base.background,
        former_names=tuple(old for old in dict.fromkeys(earlier) if old != name),
    )
    lessons = sorted((lesson for each in stored for lesson in each.lessons), key=lambda lesson: lesson.key)
    return DeviceClass(known, in_bundle, stored, lessons)


def _with_distinct_ids(classes: list[DeviceClass]) -> list[DeviceClass]:
    """Where two want one id, a class that was first taught here keeps it, and then one of the bundle's."""

    def claim(place: int) -> int:
        each = classes[place]
        return 0 if any(row.bundle_id is None for row in each.stored) else 1 if each.in_bundle else 2

    taken, seen = {each.known.id for each in classes}, set[int]()
    for place in sorted(range(len(classes)), key=claim):
        if (each := classes[place]).known.id in seen:
            taken.add(class_id := free_id(each.name, taken))
            classes[place] = replace(each, known=replace(each.known, id=class_id))
        seen.add(classes[place].known.id)
    return classes
