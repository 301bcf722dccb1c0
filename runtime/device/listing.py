"""What a device knows of each class, for `info` and the page."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

from mote_edge.runtime.classes.device_catalogue import Catalogue, DeviceClass
from mote_edge.runtime.classes.examples import FIND, INSPECT, LABEL, digest
from mote_edge.runtime.classes.store import SURFACE
from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.odd_examples import odd_examples
from mote_edge.runtime.device.products import LOOKS_DEFECTIVE, odd_parts
from mote_edge.runtime.encoder.features import Features, unit
from mote_edge.runtime.heads.label.summaries import photos_of
from mote_edge.runtime.system.types import Json, Picture
from mote_edge.runtime.system.wording import some

_FIRST_PICTURES = 24
_NEAREST, _MOST_COMPARED = 3, 1000
"""Examples of one class."""


@dataclass(frozen=True)
class ClassState:
    name: str
    id: int | None
    """None if all of it has to be taught again."""
    background: bool
    bundle_photos: int
    taught_photos: int
    """Those that count here, and that the bundle does not hold too."""
    to_teach_again: int
    """Photos that were taught for another bundle, and of which no picture is left."""
    pictures: int
    find: bool
    """Whether it was taught to be found."""
    former_names: tuple[str, ...]
    inspect: bool
    """Whether it was taught to be inspected."""


def class_states(device: Device, catalogue: Catalogue | None = None) -> list[ClassState]:
    own = device.shipped and device.shipped.statistics
    in_bundle = dict(zip(own.class_ids.tolist(), own.counts.tolist(), strict=True)) if own else {}
    states = []
    for each in (catalogue or device.catalogue).classes:
        lacking = _lacking(device, each)
        taught = sum(lesson.photos(LABEL) for lesson in each.new_lessons(LABEL)) - lacking
        states.append(
            ClassState(
                each.name,
                each.known.id if each.shipped or taught else None,
                each.known.background,
                in_bundle[each.shipped.id] if each.shipped else 0,
                taught,
                lacking,
                sum(len(device.store.pictured(lesson)) for lesson in each.lessons if LABEL in lesson.heads),
                each.is_known_to(FIND),
                each.known.former_names,
                each.is_known_to(INSPECT),
            )
        )
    return states


def first_pictures(device: Device, owner: DeviceClass) -> list[str]:
    """Give the ids of a few of a class's examples that have pictures."""
    ids = (each for lesson in owner.lessons for each in sorted(device.store.pictured(lesson)))
    return list(map(str, islice(ids, _FIRST_PICTURES)))


def example_states(device: Device, name: str) -> list[Json]:
    """List all of a class's examples, the oddest first."""
    catalogue = device.catalogue
    owner = catalogue.require(name)
    odd = odd_examples(device, device.label_head.learned(catalogue), owner)
    doubts, examples = {each.example.id: each.doubt for each in odd}, {e.example.key: e.example for e in odd}
    likes = {each.example.id: each.like for each in odd}
    pictured = set[int]().union(*map(device.store.pictured, owner.lessons))
    for each in (each for lesson in owner.lessons for each in lesson.examples):
        examples.setdefault(each.key, each)
    parts = {e.key: json.loads(e.details) for lesson in owner.lessons for e in lesson.examples_for(INSPECT)}
    if parts:
        pictured.update(*(device.store.pictured(lesson, suffix=SURFACE) for lesson in owner.lessons))
        doubts |= {examples[each.key].id: LOOKS_DEFECTIVE for each in odd_parts(device, owner)}
    return [
        {
            "id": str(each.id),
            "picture": each.id in pictured,
            "box": json.loads(each.box or "null"),
            "origin": each.origin,
            "time": each.time,
            "doubt": doubts.get(each.id),
            "like": likes.get(each.id),
            "part": ("defect" if parts[each.key]["defect"] else "good") if each.key in parts else None,
        }
        for each in examples.values()
    ]


def fingerprint(catalogue: Catalogue) -> str:
    """Give 12 hex digits that devices share if they were taught the same. Feedback is each one's own."""
    parts = []
    for each in (*catalogue.classes, catalogue.others):
        lessons = [f"{e.key} {e.pooled or len(e.examples)}" for e in each.lessons if not e.feedback]
        if lessons or each.shipped:
            parts += [f"{each.name} {each.known.background}", *lessons]
    return digest(parts)[:12]


def nearest_examples(device: Device, picture: Picture, names: Sequence[str]) -> list[Json]:
    """List the examples of some classes that are most like a picture, a few of each, the nearest first."""
    outputs = device.encoder.full(device.bundle.preprocessing(picture)[None])
    seen, found = unit(Features.of(outputs).descriptor)[0], []
    for owner in filter(None, map(device.catalogue.get, names)):
        every = [(lesson, each) for lesson in owner.lessons for each in lesson.examples_for(LABEL)]
        likeness = {}
        for lesson, each in spread(every, _MOST_COMPARED):
            for features in device.store.features(lesson, device.label_head.space.key, [each]).values():
                likeness[each] = float(unit(photos_of([features]).descriptor)[0] @ seen)
        for each in sorted(likeness, key=likeness.__getitem__, reverse=True)[:_NEAREST]:
            about = {
                "label": owner.name,
                "origin": each.origin,
                "picture": bool(device.store.jpeg_of(each.id)),
            }
            found.append({"id": str(each.id), **about, "likeness": likeness[each]})
    return sorted(found, key=itemgetter("likeness"), reverse=True)


def to_teach_again(device: Device) -> list[str]:
    """Name the classes that have photos which this bundle cannot use."""
    head, names = device.label_head, []
    for owner in device.catalogue.classes:
        lacking = [lesson for lesson in owner.new_lessons(LABEL) if head.unusable(owner, lesson)]
        # The photos behind another device's statistics cannot be given here, so any others will do.
        if any(not each.pooled for each in lacking) or (lacking and lacking == owner.new_lessons(LABEL)):
            names.append(owner.name)
    return names


def teach_again_notice(names: Sequence[str]) -> str:
    return (
        "the bundle has another backbone, size or shared adapter, and this device lacks pictures of "
        f"{some(names, 50)}: teach {'it' if len(names) == 1 else 'them'} again"
    )


def _lacking(device: Device, owner: DeviceClass) -> int:
    return sum(device.label_head.unusable(owner, lesson) for lesson in owner.new_lessons(LABEL))
