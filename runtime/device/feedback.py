"""Learning from feedback, which may be wrong: which sales become examples, and which wait for an operator.

The rules were chosen on validation photos of groceries, with one key in ten wrong.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mote_edge.runtime.classes.device_catalogue import Catalogue, DeviceClass
from mote_edge.runtime.classes.examples import Example
from mote_edge.runtime.classes.store import ExampleStore
from mote_edge.runtime.data.duplicates import Signature, signature
from mote_edge.runtime.data.images import kept_picture
from mote_edge.runtime.data.names import check_new_name, class_name, loosely
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.held import Claim, Held, HeldPictures, repeats
from mote_edge.runtime.device.new_examples import Pictured, examples_of
from mote_edge.runtime.device.teacher import teach_feedback
from mote_edge.runtime.encoder.features import Features, squared_distances
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats
from mote_edge.runtime.system.wording import count

MOST_EXAMPLES = 30
"""Of one class, from feedback. The oldest gives way."""
MOST_WAITING = 500
LONGEST_TILL = 100
_PLAUSIBLE = 3
"""A key that is among so many of the best classes is believed, unless it contradicts a sure answer."""
_AGREEING, _AGREEING_AGAINST_SURE = 3, 5
"""Any other needs so many sales that look alike. Mismatches count only for a new name, and it takes more."""
_FAR = 2.0
"""A squared distance, in variances of a class. Few of a class's own photos lie further from it."""
_COMPARED = 12
"""So many of a key's waiting sales, the newest."""
_REFRESH_S = 3600
"""A class that is full takes a sale that it was sure of this seldom, to follow a slow drift."""
_LONGEST_RUN, _MOST_TILLS = 50, 256

_Signatures = dict[tuple[str, str], Signature | None]
"""By photo and bundle. Without them, each sale would decode all the examples of its class."""


def sales_in(*classes: DeviceClass) -> list[Example]:
    """List the examples that came from feedback."""
    return [
        each for owner in classes for lesson in owner.lessons if lesson.feedback for each in lesson.examples
    ]


def present_name(catalogue: Catalogue, text: str) -> str:
    """Give the class that a till's key stands for, under whatever case or former name, or else a new name."""
    name = class_name(text)
    if found := catalogue.get(name):
        return found.name
    check_new_name(name)
    loose = loosely(name)
    alike = [each.name for each in catalogue.classes if loosely(each.name) == loose]
    return alike[0] if len(alike) == 1 else name


def till_name(text: str) -> str:
    if not (0 < len(name := text.strip()) <= LONGEST_TILL and name.isprintable()):
        raise MoteError(f"a till's name has 1 to {LONGEST_TILL} printable characters.")
    return name


class Learner:
    """For one thread at a time. Only `waiting` is for any."""

    def __init__(self, store: Callable[[], ExampleStore | None]) -> None:
        self.waiting = HeldPictures(store, "feedback", MOST_WAITING)
        self._runs: dict[str, list[Held]] = {}
        """For each till, its last sales that had one key."""
        self._described: dict[tuple[str, str], Floats] = {}
        self._signatures: _Signatures = {}
        self._version: str | None = None

    def follow(self, device: Device) -> None:
        """Read the waiting sales again if the store has changed, as another command may have dropped some."""
        taught = device.catalogue.taught
        if self._version not in (None, taught.version) and taught.keeps_pictures:
            self.waiting.reload()
        self._version = taught.version

    def learn(self, device: Device, sales: Sequence[Held]) -> set[str]:
        """Take sales in the order that they came, as one change. Gives the ids of the new examples."""
        if fault := device.store.fault:
            raise MoteError(f"nothing is learned from feedback, as {fault}")
        device.refresh()
        self.follow(device)
        plan = _Plan(device, self._signatures)
        for sale in sales:
            self._take(plan, sale)
        if plan.added or plan.dropped:
            teach_feedback(device, plan.examples(), plan.dropped)
            self.waiting.remove(plan.added)
            self._version = device.catalogue.taught.version
        waiting = self.waiting.all()
        self._described = {key: each for key, each in self._described.items() if key[0] in waiting}
        kept = {(each.photo, device.bundle.id) for each in sales_in(*device.catalogue.classes)}
        self._signatures = {key: each for key, each in self._signatures.items() if key in kept}
        return set(plan.added)

    def take_back(self, device: Device, chosen: Callable[[float, str], bool], what: str) -> int:
        """Forget the examples from sales that are `chosen` by their time and till, and count them.

        It is a change like any other, which can be undone. The sales that were still waiting are dropped.
        """
        self._runs.clear()
        self.follow(device)
        with device.changing() as (draft, catalogue):
            dropped = [held.id for held in self.waiting.all().values() if chosen(held.time, held.source)]
            self.waiting.remove(dropped)
            sales = sales_in(*catalogue.classes)
            examples = [each for each in sales if chosen(json.loads(each.details)["time"], each.origin)]
            draft.remove_examples(examples)
            draft.commit(f"forget {count(len(examples), 'example')} from {what}", anew=bool(dropped))
        return len(examples)

    def _take(self, plan: _Plan, sale: Held) -> None:
        claim = _claim(sale)
        if claim.new and claim.mismatch and self._is_far(plan.device, sale):
            sale = replace(sale, claim=(claim := claim._replace(sure=False)))
        plan.retract(sale.id)  # it may have been given another key before
        if self.waiting.get(sale.id):
            self.waiting.remove([sale.id])
        if self._in_doubtful_run(plan, sale):
            return
        known = plan.knows(claim.label)
        if known and claim.label in claim.offers[:_PLAUSIBLE] and not claim.mismatch:
            if claim.label != claim.offers[0] or plan.gains_from(sale):
                plan.add(sale)
        elif agreeing := self._agreeing(plan, sale, known):
            for each in agreeing:
                plan.add(each)
        else:
            self._wait(sale)

    def _in_doubtful_run(self, plan: _Plan, sale: Held) -> bool:
        """One key, again and again, for what looks like one other class is a thief's or a stuck key.

        Such sales do not vouch for each other: all wait, and those that were believed are taken back.
        """
        label, earlier = _claim(sale).label, self._runs.pop(sale.source, [])
        run = [each for each in earlier[-_LONGEST_RUN:] if each.id != sale.id and _claim(each).label == label]
        self._runs = dict(list(self._runs.items())[-_MOST_TILLS:]) | {sale.source: [*run, sale]}
        claims = list(map(_claim, (*run, sale)))
        # An untaught thing often gets its look-alike's label, though seldom a sure one.
        against = (
            e for e in claims if (e.mismatch if claims[0].new else e.answered and e.offers[0] != label)
        )
        most = max(Counter(each.offers[0] for each in against).values(), default=0)
        if most < 2 or 2 * most <= len(claims):
            return False
        for each in (*run, sale):
            held = self.waiting.get(each.id)
            if plan.retract(each.id) or each is sale or (held and not _claim(held).suspect):
                self._wait(replace(each, claim=_claim(each)._replace(suspect=True)))
        return True

    def _agreeing(self, plan: _Plan, sale: Held, known: bool) -> list[Held]:
        """Give this sale and those that waited with its key, if enough of them look alike to be believed."""
        claim = _claim(sale)
        waiting = (each for each in self.waiting.all().values() if each.id not in plan.added)
        fellows = [each for each in waiting if _claim(each).label == claim.label][-_COMPARED:]
        if len(fellows) + 1 < _AGREEING or (known and claim.mismatch):
            return []
        like = self._alike(plan.device, sale, fellows)
        unsuspected = [each for each in like if not _claim(each).suspect]
        free = [each for each in unsuspected if not _claim(each).mismatch]
        if sale in free and len(free) >= _AGREEING and (not known or 2 * len(free) > len(like)):
            return free
        return unsuspected if not known and len(unsuspected) >= _AGREEING_AGAINST_SURE else []

    def _alike(self, device: Device, sale: Held, fellows: Sequence[Held]) -> list[Held]:
        """Two sales look alike if they are nearer to each other than a way through their nearest classes."""
        every = [each for each in (*fellows, sale) if kept_picture(each.jpeg) is not None]
        if (stats := device.label_head.learned(device.catalogue).stats) is None:
            return every
        descriptors = np.concatenate([self._descriptor(device, each) for each in every])
        away = squared_distances(descriptors, stats.clusters.descriptor.means).min(axis=1)
        near = squared_distances(descriptors[-1:], descriptors)[0] <= away + away[-1]
        return [each for each, is_near in zip(every, near, strict=True) if is_near or each is sale]

    def _is_far(self, device: Device, sale: Held) -> bool:
        """Among few classes, an untaught thing can get a sure answer though it is far from them all."""
        if (stats := device.label_head.learned(device.catalogue).stats) is None:
            return True
        means, _, variances = stats.clusters.descriptor
        return bool(squared_distances(self._descriptor(device, sale), means).min() > _FAR * variances.mean())

    def _descriptor(self, device: Device, sale: Held) -> Floats:
        if (key := (sale.id, device.bundle.id)) not in self._described:
            pixels = device.bundle.preprocessing(sale.photo().picture)[None]
            self._described[key] = Features.of(device.encoder.full(pixels)).descriptor
        return self._described[key]

    def _wait(self, sale: Held) -> None:
        """Past the limit, new names give way last: a rare product takes long to sell three times."""
        self.waiting.add(
            sale, lambda every: next((e for e in every[: len(every) // 2] if not _claim(e).new), every[0])
        )


class _Plan:
    """The examples that some sales add to a device, and those that give way."""

    def __init__(self, device: Device, signatures: _Signatures) -> None:
        self.device, self._catalogue, self._signatures = device, device.catalogue, signatures
        self.added: dict[str, Held] = {}
        self.dropped: list[Example] = []
        self._sales = {each.name: sales_in(each) for each in self._catalogue.classes}

    def knows(self, label: str) -> bool:
        return bool(self._catalogue.get(label) or self._added_to(label))

    def gains_from(self, sale: Held) -> bool:
        """Say whether a class needs a sale that it was first for: unless it is full, any new view will do."""
        claim = _claim(sale)
        own, added = self._sales.get(claim.label, []), self._added_to(claim.label)
        if len(own) + len(added) >= MOST_EXAMPLES and claim.sure:
            return sale.time - max([e.time for e in own] + [e.time for e in added]) > _REFRESH_S
        seen = (self._signature(each) for each in own)
        return not repeats(
            sale.signature, [*(e for e in seen if e is not None), *(e.signature for e in added)]
        )

    def add(self, sale: Held) -> None:
        """A photo that an operator has taught stays as it is."""
        query = "SELECT 1 FROM examples JOIN lessons ON lesson = lessons.id WHERE photo = ? AND NOT feedback"
        if not self.device.store.database.value(query, sale.hash):
            self.added[sale.id] = sale

    def retract(self, name: str) -> bool:
        """Take a sale back, and say whether it had been learned."""
        for examples in self._sales.values():
            for each in examples:
                if name in each.details:
                    examples.remove(each)
                    self.dropped.append(each)
                    return True
        return self.added.pop(name, None) is not None

    def examples(self) -> dict[str, list[Pictured]]:
        """Give the new ones by class, and drop the oldest of each class that is then too full."""
        classes = {}
        for label in dict.fromkeys(_claim(each).label for each in self.added.values()):
            own = sorted(self._sales.get(label, []), key=lambda each: each.id)
            had = {each.photo for each in own}
            new = list({e.hash: e for e in self._added_to(label) if e.hash not in had}.values())[
                -MOST_EXAMPLES:
            ]
            self.dropped += own[: max(0, len(own) + len(new) - MOST_EXAMPLES)]
            if new:
                classes[label] = list(map(self._example, new))
        return classes

    def _signature(self, example: Example) -> Signature | None:
        bundle = self.device.bundle
        if (key := (example.photo, bundle.id)) not in self._signatures:
            picture = kept_picture(self.device.store.jpeg(example.photo, ""))
            self._signatures[key] = None if picture is None else signature(bundle.preprocessing(picture))
        return self._signatures[key]

    def _example(self, sale: Held) -> Pictured:
        ((example, parts),) = examples_of(sale.photo(), self.device.bundle.preprocessing, False, 1)
        return Pictured(example._replace(details={"sale": sale.id, "time": sale.time}), parts)

    def _added_to(self, label: str) -> list[Held]:
        return [each for each in self.added.values() if _claim(each).label == label]


def _claim(sale: Held) -> Claim:
    assert sale.claim
    return sale.claim
