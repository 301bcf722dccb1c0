"""The head that learns what a product's good parts look like."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import groupby

import numpy as np

from mote_edge.runtime.classes.device_catalogue import Catalogue, DeviceClass
from mote_edge.runtime.classes.examples import INSPECT, Example, Lesson
from mote_edge.runtime.classes.store import SURFACE
from mote_edge.runtime.data.images import kept_picture
from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.heads.head import Head, Host
from mote_edge.runtime.heads.inspect.inspector import Inspector
from mote_edge.runtime.heads.inspect.learning import Learner
from mote_edge.runtime.heads.inspect.product import Product
from mote_edge.runtime.heads.inspect.summaries import RECIPE, Kept, key_of
from mote_edge.runtime.heads.inspect.surface import PASS, Surface
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays, Floats

MOST_GOOD, MOST_BAD = 200, 20
"""So many photos of one lesson are learned from, spread over all."""


class InspectHead(Head):
    name = INSPECT

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._shipped: dict[str, Arrays] = {}
        self._products: dict[int, tuple[list[Arrays], dict[bool, Product]]] = {}
        """By class id: its summaries, and what was made of them."""

    @staticmethod
    def space_of(bundle: BundleGraph) -> Arrays:
        probes = np.zeros((0, 0), np.float32)
        if PASS in bundle.passes:
            probes = bundle.arrays(bundle.for_pass(PASS).probe_files[1])["tokens"].mean(1, np.float32)
        return {"settings": np.array([RECIPE]), "probes": probes}

    @staticmethod
    def join(summaries: Sequence[Arrays], backbone: str) -> Arrays | None:
        """The CNN is the same for any backbone."""
        kept = _joined(summaries, summaries[-1]["network"]) if summaries else None
        return kept.to_arrays() if kept else None

    @staticmethod
    def check(summary: Arrays, space: Arrays) -> None:
        if summary["tokens.recipe"].item() == RECIPE and not Kept.from_arrays(summary).is_from(
            space["probes"]
        ):
            raise ValueError("it is from another network")

    @property
    def network(self) -> Floats:
        return self.space.arrays["probes"]

    @cached_property
    def surface(self) -> Surface:
        """Its first use starts one more of the encoder's passes."""
        require_surface_pass(self.host.bundle)
        self.host.encoder.start(self.host.bundle, [PASS])
        return Surface(partial(self.host.encoder.each, PASS))

    def usable(self, lesson: Lesson) -> set[int]:
        return self.host.store.pictured(lesson, suffix=SURFACE) if PASS in self.host.bundle.passes else set()

    def learn(self, owner: DeviceClass, lesson: Lesson, examples: Sequence[Example]) -> Arrays | None:
        photos, tokens = list[tuple[object, ...]](), list[Floats]()
        for (defect, thing, tiles), group in groupby(sorted(examples, key=kind_of), kind_of):
            chosen = spread(list(group), MOST_BAD if defect else MOST_GOOD)
            read = {e.key: kept_picture(self.host.store.jpeg(e.photo, e.box + SURFACE)) for e in chosen}
            pictures = {key: each for key, each in read.items() if each is not None}
            learner, any_angle = Learner(self.surface, tiles, self.advance), False
            if defect:
                tokens += map(learner.defect, pictures.values())
            else:
                good, any_angle = learner.good(list(pictures.values()))
                tokens += good
            photos += [(key_of(key), defect, thing, tiles, any_angle, len(pictures) == 1) for key in pictures]
        return Kept.of(self.network, photos, tokens).to_arrays() if photos else None

    def kept(self, owner: DeviceClass) -> Kept | None:
        """Pool what the bundle and the lessons have of a class."""
        try:
            return _joined(self._parts(owner), self.network)
        except (KeyError, TypeError, ValueError) as error:
            raise self.host.bundle.damaged(f"the good parts of {owner.name} cannot be read") from error

    def products(self, owner: DeviceClass) -> dict[bool, Product]:
        """Give a class as whole pictures (False) and as things (True), where it has good photos of those."""
        parts, (earlier, made) = self._parts(owner), self._products.get(owner.known.id, ([], {}))
        if list(map(id, earlier)) != list(map(id, parts)):
            kept = self.kept(owner)
            kinds = {thing: kept.only(kept.photos["thing"] == thing) for thing in (False, True) if kept}
            made = {thing: Product(each) for thing, each in kinds.items() if not each.photos["defect"].all()}
            self._products[owner.known.id] = parts, made
        return made

    def answerer(self, catalogue: Catalogue, choices: Choices) -> Inspector:
        owners = [each for each in catalogue.classes if each.is_known_to(INSPECT)]
        products = {(e.name, thing): made for e in owners for thing, made in self.products(e).items()}
        ids = {each.known.id for each in owners}
        self._products = {key: each for key, each in list(self._products.items()) if key in ids}
        return Inspector(products, self.surface)

    def _parts(self, owner: DeviceClass) -> list[Arrays]:
        parts = [summary for _, summary in self.summaries(owner)]
        if file := owner.shipped and owner.shipped.heads.get(INSPECT):
            self._shipped[file] = self._shipped.get(file) or self.host.bundle.arrays(file)
            parts.insert(0, self._shipped[file])
        return parts


def kind_of(example: Example) -> tuple[bool, bool, int]:
    """Say whether it is a defect, whether it is a thing in a box, and in how many tiles it is read."""
    details = json.loads(example.details)
    return details["defect"], bool(example.box), details["tiles"]


def require_surface_pass(bundle: BundleGraph) -> None:
    if PASS not in bundle.passes:
        raise MoteError(
            f"the bundle in {bundle.folder} cannot inspect, as it lacks the small CNN. Export its model "
            "again with `mote-edge export build`, or teach the products into a new --bundle."
        )


def _joined(summaries: Sequence[Arrays], network: Floats) -> Kept | None:
    parts = (Kept.from_arrays(each) for each in summaries if each["tokens.recipe"].item() == RECIPE)
    return Kept.join(fitting) if (fitting := [each for each in parts if each.is_from(network)]) else None


HEAD = InspectHead
