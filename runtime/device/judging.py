"""How well teaching went, and what it would cost the other classes."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.clusters import FEWEST_FOR_A_CLUSTER
from mote_edge.runtime.classes.device_catalogue import Catalogue, DeviceClass
from mote_edge.runtime.classes.examples import FIND, LABEL, OTHER, Lesson, in_words
from mote_edge.runtime.data.duplicates import Signature, near_duplicates
from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.odd_examples import OddExample, odd_examples
from mote_edge.runtime.device.products import LOOKS_DEFECTIVE, odd_parts, product_states
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.heads.find.head import only_names
from mote_edge.runtime.heads.label.accuracy import Tally
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.confusions import likely_confusions
from mote_edge.runtime.heads.label.head import Learned
from mote_edge.runtime.heads.label.report import Report
from mote_edge.runtime.heads.label.summaries import photos_of, summarise
from mote_edge.runtime.system.wording import count, some

_FOLDS = 5
_MOST_JUDGED = 50
"""Photos of one class."""
_MOST_READ = 10_000
"""Features of so many examples are read for a report. Later classes go unmeasured."""
_TRIED_A_CLASS, _MOST_TRIED = 16, 2000
"""Examples on which a change's cost is measured."""
_OFTEN = 0.25
_MOST_LINES = 10


@dataclass
class Outcome:
    """What one `teach` has done."""

    lessons: dict[int, tuple[str, dict[str, Signature]]] = field(default_factory=dict)
    """By id: the name of the class, and each example's signature by its key."""
    repeated: int = 0
    restored: dict[str, int] = field(default_factory=dict)
    """Known photos that count again, now that their pictures were given."""
    moved: list[str] = field(default_factory=list)
    """For each example that has given way to a new one, its class."""
    taken_back: list[tuple[str, str]] = field(default_factory=list)
    """The origin and the class of each photo that was left out, because it had been taken from that class."""
    marked: list[str] = field(default_factory=list)
    """Known classes that are now background."""
    renamed: dict[str, str] = field(default_factory=dict)
    """Former names that were given, with the present ones."""
    inspected: list[str] = field(default_factory=list)
    """The classes that gained good parts or defects."""


class Cost(NamedTuple):
    """What a change would do to other classes."""

    losses: dict[str, tuple[int, int]]
    """So many of so many examples of a class would no longer get its label."""
    alike: tuple[str, ...]
    """Classes that lie so near that they are likely to lose some."""


def cost(device: Device, before: Catalogue, after: Catalogue) -> Cost:
    """Try the classes before and after a change on some of the examples that both have."""
    head, old = device.label_head, {lesson.id for _, lesson in _lessons(before)}
    states = [head.learned(each) for each in (before, after)]
    deciders, lost = [head.decider(each, Choices()) for each in states], {}
    taught = [each for each in after.classes if each.lessons]
    for owner in spread(taught, _MOST_TRIED // _TRIED_A_CLASS):
        pairs = [(e, x) for e in owner.lessons if e.id in old for x in e.examples_for(LABEL)]
        stored = (device.store.features(e, head.space.key, [x]) for e, x in spread(pairs, _TRIED_A_CLASS))
        if examples := [arrays for each in stored for arrays in each.values()]:
            features = _for_deciding(device, states[0], photos_of(examples))
            was, now = (
                sum(e.state != "unknown" and e.top[0].label == owner.name for e in decider.decide(features))
                for decider in deciders
            )
            if now < was:
                lost[owner.name] = was - now, len(examples)
    # A correction makes no cluster, and brings its class no nearer to any other.
    grown = {
        owner.name
        for owner, lesson in _lessons(after)
        if lesson.id not in old and owner.name != OTHER
        if lesson.photos(LABEL) >= FEWEST_FOR_A_CLUSTER or not before.get(owner.name)
    }
    alike = _too_alike(states[1], grown).values()
    return Cost(lost, tuple(dict.fromkeys(name for names in alike for name in names)))


def make_report(device: Device, outcome: Outcome) -> Report:
    """Say what was learned, and measure it."""
    learned = device.label_head.learned(device.catalogue)
    new = [(owner, lesson) for owner, lesson in _lessons(learned.catalogue) if lesson.id in outcome.lessons]
    photos = Counter(outcome.restored) + Counter({owner.name: lesson.photos(LABEL) for owner, lesson in new})
    others, taught = photos.pop(OTHER, 0), list(photos)
    found = [
        owner.name
        for owner, lesson in new
        if FIND in lesson.heads and not (owner.known.background or owner.name == OTHER)
        if not only_names(owner, lesson)
    ]
    lines = [f"learned {some(taught)} from {count(photos.total(), 'photo')}"] * bool(taught)
    lines += [f"learned {count(others, 'photo')} of other things, which are now unknown"] * bool(others)
    lines += [f"{name} is now background" for name in outcome.marked]
    lines = lines or ["learned nothing new"] * (not (found or outcome.moved or outcome.inspected))
    if not outcome.inspected and (repeated := outcome.repeated - sum(outcome.restored.values())):
        lines.append(f"left out {count(repeated, 'photo')} that had been taught already")
    lines += [
        f"left out {origin or 'a photo'}, as it was taken back from {in_words(name)}. "
        "To teach it, give it alone"
        for origin, name in sorted(outcome.taken_back)[:_MOST_LINES]
    ]
    lines += [
        f"took {count(n, 'photo')} away from {in_words(name)}" for name, n in Counter(outcome.moved).items()
    ]
    lines += [
        f"{old} is now called {name}, and was taught as that; for another class, undo this and give --new"
        for old, name in outcome.renamed.items()
    ]
    new = [(owner, lesson) for owner, lesson in new if owner.name != OTHER and lesson.photos(LABEL)]
    answers = _left_out_answers(device, learned, new, outcome) if len(learned.classes) > 1 else []
    tally, alike = Tally(answers), _too_alike(learned, taught, answers)
    if answers:
        lines += _accuracy_lines(tally, taught)
    elif taught and len(learned.classes) == 1:
        lines.append("accuracy: nothing to tell apart yet. Teach a second class, or a --background.")
    elif new and all(_is_correction(*each) for each in new):
        lines.append("as a correction: that view has the label now, and similar ones lean towards it")
    elif new:
        lines.append("accuracy: too few to tell. That takes two photos of a class that differ.")
    lines += [f"{name} is much like {' and '.join(alike[name])}" for name in list(alike)[:_MOST_LINES]]
    if more := list(alike)[_MOST_LINES:]:
        lines.append(f"so are {some(more)}, to others")
    odd = [
        each
        for owner in {
            owner.name: owner
            for owner, lesson in new
            if outcome.repeated or not _is_correction(owner, lesson)
        }.values()
        for each in odd_examples(device, learned, owner)
        if each.doubt and each.example.lesson in outcome.lessons
    ]
    odd.sort(key=lambda each: -each.oddness)
    lines += [f"check {each.example.origin or 'a photo'}: it {each.doubt}" for each in odd[:_MOST_LINES]]
    if odd:
        rest = f"{count(len(odd) - _MOST_LINES, 'more photo')} to check. " * (len(odd) > _MOST_LINES)
        lines.append(f"  {rest}`teach --class NAME FILE` moves a photo, and `forget --photo FILE` removes it")
    lines += [f"learned to find {some(found)}"] * bool(found)
    per_class = {name: result.accuracy for name, result in tally.per_class.items()}
    doubts = {_distinct_origin(each, odd): str(each.doubt) for each in odd}
    for owner in map(learned.catalogue.require, outcome.inspected):
        for first, *rest in (each["report"] for each in product_states(device, owner)):
            lines += [first, *(f"  {line}" for line in rest)]
        newest = max(lesson.id for lesson in owner.lessons)
        origins = [e.origin or f"example {e.id}" for e in odd_parts(device, owner) if e.lesson == newest]
        lines += [f"  check {origin}: it {LOOKS_DEFECTIVE}" for origin in origins[:_MOST_LINES]]
        lines += ["  if it is, `teach --class NAME --defect FILE` says so"] * bool(origins)
        doubts |= dict.fromkeys(origins, LOOKS_DEFECTIVE)
    return Report(
        dict(photos), tally.accuracy if answers else None, per_class, alike, tuple(lines), doubts, others
    )


def _distinct_origin(one: OddExample, every: Sequence[OddExample]) -> str:
    origin, shared = one.example.origin, sum(each.example.origin == one.example.origin for each in every) > 1
    return origin if origin and not shared else f"{origin} (example {one.example.id})".strip()


def _lessons(catalogue: Catalogue) -> Iterator[tuple[DeviceClass, Lesson]]:
    return ((owner, each) for owner in (*catalogue.classes, catalogue.others) for each in owner.lessons)


def _is_correction(owner: DeviceClass, lesson: Lesson) -> bool:
    known = owner.shipped or owner.lesson_sizes[1] > lesson.photos(LABEL)
    return bool(known) and lesson.photos(LABEL) < FEWEST_FOR_A_CLUSTER


def _accuracy_lines(tally: Tally[str], taught: Sequence[str]) -> list[str]:
    lines = [
        f"accuracy on {count(tally.images.total(), 'photo')}, each left out in turn: {tally.accuracy:.1%}"
    ]
    weak = sorted((name for name in tally.images if tally.among([name]) < 1), key=lambda e: tally.among([e]))
    if tallies := [f"{name} {tally.right[name]} of {tally.images[name]}" for name in weak]:
        lines.append(f"  weakest: {some(tallies, 5)}")
    if skipped := [name for name in taught if name not in tally.images]:
        lines.append(f"  not measured: {some(skipped)}")
    return lines


def _left_out_answers(
    device: Device, learned: Learned, new: Sequence[tuple[DeviceClass, Lesson]], outcome: Outcome
) -> list[tuple[str, str]]:
    """Give the class and the answer of photos that differ, each judged without itself and its like.

    The whitening would learn a photo's own quirks, so it is made again too. That is done `_FOLDS` times,
    which leaves one photo of each class out if there are five.
    """
    head, judged, room = device.label_head, [], _MOST_READ
    for owner, lesson in new:
        examples = lesson.examples_for(LABEL)
        groups = _distinct([outcome.lessons[lesson.id][1][each.key] for each in examples])
        if len(groups) > 1 and (room := room - len(examples)) >= 0:
            features = list(head.features(owner, lesson, examples).values())
            judged += [(owner, lesson, features, groups)] * (len(features) == len(examples))
    answers: list[tuple[str, str]] = []
    for fold in range(min(_FOLDS, max((len(groups) for *_, groups in judged), default=0))):
        asked, instead = [], {}
        for owner, lesson, features, groups in judged:
            firsts = list(groups)[fold::_FOLDS]
            left_out = {place for first in firsts for place in groups[first]}
            if firsts and (rest := [each for place, each in enumerate(features) if place not in left_out]):
                instead[lesson.id] = summarise(rest, head.views(owner, lesson))
                asked.append((owner.name, photos_of([features[first] for first in firsts])))
        decider = head.decider(head.learned(learned.catalogue, instead), Choices())
        for name, photos in asked:
            answers += [
                (name, e.top[0].label) for e in decider.decide(_for_deciding(device, learned, photos))
            ]
    return answers


def _for_deciding(device: Device, learned: Learned, features: Features) -> Features:
    """An example keeps one expert's feature. For a rule that reads them all, that stands in for each."""
    experts = (learned.stats.experts if learned.stats else 1) + device.rule.method.universal
    return features._replace(experts=features.experts.repeat(experts, axis=1))


def _too_alike(
    learned: Learned, names: Collection[str], answers: Sequence[tuple[str, str]] = ()
) -> dict[str, tuple[str, ...]]:
    """Name, for some classes, those that lie within their reach or that often won their photos."""
    if learned.stats is None:
        return {}
    ids: Mapping[str, int] = {each.name: each.known.id for each in learned.classes}
    alike = likely_confusions(learned.stats, [ids[name] for name in names if name in ids], list(ids.values()))
    photos = Counter(name for name, _ in answers)
    for (name, answer), times in Counter(answers).most_common():
        if name != answer and times > 1 and times >= _OFTEN * photos[name]:
            alike[name] = tuple(dict.fromkeys((answer, *alike.get(name, ()))))
    return alike


def _distinct(signatures: Sequence[Signature]) -> dict[int, list[int]]:
    """Choose photos that differ, and list each one's near-duplicates, itself among them."""
    every, groups, covered = np.stack(signatures), dict[int, list[int]](), set[int]()
    for place in range(len(every)):
        if place not in covered and len(groups) < _MOST_JUDGED:
            groups[place] = np.flatnonzero(near_duplicates(every[place], every)).tolist()
            covered.update(groups[place])
    return groups
