"""Teaching a device from photos. The command line, `Classifier` and the page all come through here."""

from __future__ import annotations

import json
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from typing import cast

from mote_edge.runtime.classes.changes import Draft, NewExample
from mote_edge.runtime.classes.clusters import FEWEST_FOR_A_CLUSTER
from mote_edge.runtime.classes.device_catalogue import Catalogue, DeviceClass
from mote_edge.runtime.classes.examples import FIND, INSPECT, LABEL, OTHER, Example, in_words, same_place
from mote_edge.runtime.classes.store import SCENE
from mote_edge.runtime.data.duplicates import Signature, same_view, signature
from mote_edge.runtime.data.images import kept_picture
from mote_edge.runtime.data.names import check_new_name, class_name
from mote_edge.runtime.data.teaching_photos import Photo
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.editing import examples_in, refuse_alike_name, with_twins
from mote_edge.runtime.device.good_parts import Parts
from mote_edge.runtime.device.judging import Outcome, make_report
from mote_edge.runtime.device.new_examples import Pictured, examples_of
from mote_edge.runtime.heads.find.head import FindHead
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.others import MOST_OTHERS
from mote_edge.runtime.heads.label.report import Report
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.wording import count, some

Check = Callable[[Catalogue, Catalogue], None]
"""It is shown the classes before and after a change, and may raise in order to refuse that."""

_PICTURES_AT_ONCE = 32
_RECENT_CORRECTIONS = 20


@dataclass(frozen=True)
class Teaching:
    """How some photos are to be taught."""

    background: Collection[str] = ()
    """The classes that show nothing to label."""
    find: bool | None = None
    """Whether finding learns from photos with no boxes, by guessing those. None: only from corrections."""
    tiles: int = 1
    new: bool = False
    """A name that is a class's former one, or is spelled nearly like one, makes a class of its own."""
    feedback: bool = False
    """The photos are sales. They join each class's lesson of feedback, and take no example from another."""
    check: Check | None = field(default=None, compare=False)
    inspect: bool = False
    """The photos show good parts, against which others are checked."""
    defect: bool = False
    """They show bad parts, which teach inspection alone."""


def teach(device: Device, classes: Mapping[str, Iterable[Photo]], how: Teaching | None = None) -> Report:
    """Learn new classes and known ones alike, as one change. A name may be `OTHER`.

    A photo or a box that another class has moves to the one that it is given for.
    """
    how = how or Teaching()
    with device.changing() as (draft, before):
        teacher = _Teacher(device, draft, before, how)
        with progress("reading the photos", len(classes)) as advance:
            for name, given in teacher.present_names(classes).items():
                background = any(each in how.background for each in given)
                photos = (photo for each in given for photo in classes[each])
                teacher.add_photos(name, background, photos)
                advance(len(given))
        teacher.commit()
    return make_report(device, teacher.outcome)


def move(device: Device, ids: Collection[int], name: str, how: Teaching | None = None) -> Report:
    """Give some examples, by id, to another class."""
    with device.changing() as (draft, before):
        teacher, moved = _Teacher(device, draft, before, how or Teaching()), []
        found = sorted((each for _, each in with_twins(before, ids)), key=lambda each: each.key)
        (present,), others = teacher.present_names([name]), {each.id for each in before.others.lessons}
        for twins in (list(group) for _, group in groupby(found, lambda each: each.key)):
            last = max(twins, key=lambda each: FIND in each.heads)
            parts = {part: device.store.jpeg(last.photo, part) for part in (last.box, SCENE)}
            if not parts[last.box]:
                raise MoteError("no picture of that example was kept. Teach its photo to the right class.")
            heads = sorted({head for each in twins for head in each.heads.split()} - {INSPECT})
            if last.lesson in others and not (last.box or teacher.corrects_finding(present, 1)):
                heads = [LABEL]  # nobody asked that its new class be found
            box = tuple(json.loads(last.box)) if last.box else None
            example = NewExample(last.photo, box, heads, last.origin, json.loads(last.details))
            moved.append(Pictured(example, {part: jpeg for part, jpeg in parts.items() if jpeg}))
        teacher.add(present, name in teacher.how.background, moved)
        teacher.commit(f"move {count(len(moved), 'picture')} to")
    return make_report(device, teacher.outcome)


def teach_feedback(
    device: Device, classes: Mapping[str, Iterable[Pictured]], dropped: Iterable[Example]
) -> None:
    """Add some sales to their classes, and drop others. It takes no operator's change out of undo."""
    with device.changing() as (draft, before):
        teacher = _Teacher(device, draft, before, Teaching(feedback=True))
        draft.remove_examples(dropped)
        for name, examples in classes.items():
            teacher.add(name, False, examples)
        teacher.commit()


class _Teacher:
    """Writes one change's examples into its draft."""

    def __init__(self, device: Device, draft: Draft, before: Catalogue, how: Teaching) -> None:
        self._device, self._draft, self._before, self.how = device, draft, before, how
        self.outcome = Outcome()
        self._by_photo: dict[str, list[tuple[DeviceClass, Example]]] = defaultdict(list)
        for owner, each in examples_in(before):
            self._by_photo[each.photo].append((owner, each))
        self._given: list[NewExample] = []
        self._names: dict[str, str] = {}
        """The class that each photo was given for."""
        self._staying: set[int] = set()
        """The ids of the examples that were given again for their own class."""
        self._heads = {LABEL}
        self._parts = None
        if how.inspect or how.defect:
            self._parts = Parts(device, before, defect=how.defect, find=how.find, tiles=how.tiles)

    def present_names(self, texts: Iterable[str]) -> dict[str, list[str]]:
        """Give the class that each typed name stands for, with those names."""
        names: dict[str, list[str]] = {}
        known = {each.name for each in self._before.classes}
        for text in texts:
            name = text if text == OTHER else class_name(text)
            found = self._before.get(name)
            by_model = found and found.in_bundle and name in found.in_bundle.former_names
            if found and found.name != name and (by_model or not self.how.new):
                self.outcome.renamed[name] = found.name
                name = found.name
            elif name != OTHER and name not in known:
                check_new_name(name)
                if not self.how.new:
                    refuse_alike_name(name, known)
                known.add(name)
            names.setdefault(name, []).append(text)
        return names

    def add_photos(self, name: str, background: bool, photos: Iterator[Photo]) -> None:
        owner = self._before.get(name)
        if self._parts and not (background or name == OTHER or (owner and owner.known.background)):
            photos = self._parts.noting(name, photos)
        elif self.how.defect:
            raise MoteError("a defect is a product's. Give --class the name of one.")
        if self.how.defect:
            deque(photos, maxlen=0)
        else:
            self.add(name, background, self.examples(name, photos))

    def examples(self, name: str, photos: Iterator[Photo]) -> Iterator[Pictured]:
        first, how = list(islice(photos, FEWEST_FOR_A_CLUSTER)), self.how
        find = self.corrects_finding(name, len(first)) if how.find is None else how.find
        finding = None
        if find and how.find is None:
            finding = cast(FindHead, self._device.head(FIND)).answerer(self._before, Choices())
        for photo in chain(first, photos):
            if finding and finding.finder and photo.boxes is None:
                photo = photo._replace(found=finding.find(photo.picture).boxes)
            yield from examples_of(photo, self._device.bundle.preprocessing, find, how.tiles)

    def corrects_finding(self, name: str, photos: int) -> bool:
        """Tell whether photos correct a class that can be found, or are other things where any can be."""
        if "dense" not in self._device.bundle.passes:
            return False
        if name == OTHER:
            return any(each.is_known_to(FIND) for each in self._before.classes)
        owner = self._before.get(name)
        known = owner and owner.name == name and owner.is_known_to(FIND, FEWEST_FOR_A_CLUSTER)
        return bool(known) and photos < FEWEST_FOR_A_CLUSTER

    def add(self, name: str, background: bool, given: Iterable[Pictured]) -> None:
        """Make a lesson of those examples that a class has not had yet."""
        owner = found if (found := self._before.get(name)) and found.name == name else None
        if background and owner and owner.shipped and not owner.shipped.background:
            raise MoteError(f'"{name}" is a class of the bundle, and not its background. Give another name.')
        new: dict[str, NewExample] = {}
        signatures: dict[str, Signature] = {}
        pictures: dict[tuple[str, str], bytes] = {}
        outcome, earlier, repeated = self.outcome, len(self._given), self.outcome.repeated
        unusable = self._unusable(owner)
        for example, parts in given:
            self._given.append(example)
            self._names[example.photo] = name
            self._heads.update(example.heads)
            # Also for an example that is known, in case its picture was not kept.
            pictures |= {(example.photo, part): jpeg for part, jpeg in parts.items()}
            key = example.photo + example.part
            if key not in new and (heads := self._lacking_heads(owner, example)):
                new[key] = example._replace(heads=heads)
                if (picture := kept_picture(parts[example.part])) is not None:
                    signatures[key] = signature(picture)
            else:
                outcome.repeated += 1
            if len(pictures) >= _PICTURES_AT_ONCE:
                self._draft.add_pictures(pictures)
                pictures = {}
        if len(self._given) == earlier:
            what = "other things" if name == OTHER else f'"{name}"'
            raise MoteError(f"there is no readable photo of {what}. Give some, or leave it out.")
        self._draft.add_pictures(pictures)
        if owner and outcome.repeated > repeated:  # a folder is given again, and may still hold a slip
            self._leave_out_taken_back(owner, new)
        if restored := unusable - self._unusable(owner):
            outcome.restored[name] = restored
        marked = background and not (owner and owner.known.background)
        if new or marked:
            draft, catalogue = self._draft, self._before
            ids = catalogue.stored_ids(draft, owner) if owner else [catalogue.add_class(draft, name)]
            if marked or owner is None:
                draft.edit(ids[0], "background", background or None)
                outcome.marked += [name] * bool(owner)
            growing = [each.id for each in owner.new_lessons(LABEL) if each.feedback] if owner else []
            if new and self.how.feedback and growing:
                draft.extend_lesson(max(growing), list(new.values()))
            elif new:
                lesson = draft.add_lesson(ids[0], name, list(new.values()), feedback=self.how.feedback)
                outcome.lessons[lesson] = name, signatures

    def _leave_out_taken_back(self, owner: DeviceClass, new: dict[str, NewExample]) -> None:
        for key in self._draft.taken_back({each.class_id for each in owner.lessons}) & new.keys():
            self.outcome.taken_back.append((new.pop(key).origin, owner.name))
            self._given.remove(next(each for each in reversed(self._given) if each.photo + each.part == key))

    def _unusable(self, owner: DeviceClass | None) -> int:
        head = self._device.label_head
        return sum(head.unusable(owner, lesson) for lesson in owner.new_lessons(LABEL)) if owner else 0

    def _lacking_heads(self, owner: DeviceClass | None, example: NewExample) -> list[str]:
        if self.how.feedback:  # its sales were chosen as new ones
            return list(example.heads)
        same = [
            each for its, each in self._by_photo[example.photo] if its is owner and each.box == example.part
        ]
        if owner:  # an operator's word replaces a sale, which may give way
            same = [
                each for each in same if not any(e.feedback and e.id == each.lesson for e in owner.lessons)
            ]
        self._staying.update(each.id for each in same)
        return [head for head in example.heads if not any(head in each.heads for each in same)]

    def commit(self, action: str = "teach") -> None:
        device, draft, outcome = self._device, self._draft, self.outcome
        displaced = [] if self.how.feedback else self._displaced()
        draft.remove_examples(each for _, each in displaced)
        outcome.moved = [owner.name for owner, each in displaced if LABEL in each.heads]
        if self._parts:
            outcome.inspected = self._parts.add(draft)
            self._heads.add(INSPECT)
        after = Catalogue(device.bundle.tasks, draft.read())
        if sum(lesson.photos(LABEL) for lesson in after.others.lessons) > MOST_OTHERS:
            raise MoteError(f"a device keeps {MOST_OTHERS:,} pictures of other things. See `forget --other`.")
        for head in sorted(self._heads, key=lambda name: name != LABEL):
            device.head(head).prepare(after, f"learning to {head} them")
        if self.how.check:
            self.how.check(self._before, after)
        names = dict.fromkeys(
            (*(name for name, _ in outcome.lessons.values()), *outcome.marked, *outcome.inspected)
        )
        draft.commit(
            f"{action} {some(list(map(in_words, names)) or ['photos again'])}",
            anew=bool(outcome.restored),
            final=self.how.feedback,
        )

    def _displaced(self) -> list[tuple[DeviceClass, Example]]:
        """List the earlier examples that show the same thing as a given one, in another class or box."""
        found = {
            each.id: (owner, each)
            for example in self._given
            for owner, each in (*self._by_photo[example.photo], *self._shot_again(example))
            if each.id not in self._staying and same_place(example.part, each.box)
        }
        return list(found.values())

    def _shot_again(self, example: NewExample) -> list[tuple[DeviceClass, Example]]:
        """Two corrections of one view of a camera are two frames, which differ only by their noise."""
        store, part = self._device.store, SCENE if example.box else ""
        if len(self._given) >= FEWEST_FOR_A_CLUSTER:
            return []
        if (picture := kept_picture(store.jpeg(example.photo, part))) is None:
            return []
        own = self._before.get(self._names[example.photo])
        earlier = [
            (owner, each)
            for owner in (*self._before.classes, self._before.others)
            for lesson in owner.lessons
            if owner is not own and len(lesson.examples) < FEWEST_FOR_A_CLUSTER
            for each in lesson.examples
        ]
        recent = sorted(earlier, key=lambda pair: pair[1].id)[-_RECENT_CORRECTIONS:]
        pictures = (kept_picture(store.jpeg(each.photo, part)) for _, each in recent)
        return [
            pair
            for pair, old in zip(recent, pictures, strict=True)
            if old is not None and same_view(picture, old)
        ]
