"""The head that finds the things in a picture, and names each."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from functools import partial
from itertools import groupby, islice

import numpy as np

from mote_edge.runtime.classes.clusters import FEWEST_FOR_A_CLUSTER
from mote_edge.runtime.classes.device_catalogue import Catalogue, DeviceClass
from mote_edge.runtime.classes.examples import FIND, OTHER, Example, Lesson, in_words
from mote_edge.runtime.classes.store import SCENE
from mote_edge.runtime.data.boxes import overlaps
from mote_edge.runtime.data.images import kept_picture
from mote_edge.runtime.data.teaching_photos import Photo, spread
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.heads.find.box_regression import CNN, DENSE
from mote_edge.runtime.heads.find.finding import Finding
from mote_edge.runtime.heads.find.learning import EMPTY_PICTURES, Guesses, with_boxes
from mote_edge.runtime.heads.find.naming import Feedback
from mote_edge.runtime.heads.find.passes import Passes
from mote_edge.runtime.heads.find.statistics import (
    MOST_PICTURES,
    box_statistics,
    object_statistics,
    other_statistics,
)
from mote_edge.runtime.heads.find.summaries import RECIPE, SAMPLES, ObjectArrays, find_space, statistics_in
from mote_edge.runtime.heads.head import Head, Host
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.head import MOST_CORRECTIONS
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays, Picture
from mote_edge.runtime.system.wording import some

log = logging.getLogger(__name__)


class FindHead(Head):
    name = FIND

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.guesses = Guesses()
        self._shipped: dict[str, Arrays] = {}
        self._joined: dict[int, tuple[list[Arrays], Arrays | None]] = {}
        """By class id: its summaries, and what they were pooled to."""

    @staticmethod
    def space_of(bundle: BundleGraph) -> Arrays:
        return find_space(bundle.backbone)

    @staticmethod
    def join(summaries: Sequence[Arrays], backbone: str) -> Arrays | None:
        fitting = [each for each in map(ObjectArrays.from_arrays, summaries) if each.fits(backbone)]
        return ObjectArrays.join(fitting).to_arrays() if fitting else None

    @staticmethod
    def check(summary: Arrays, space: Arrays) -> None:
        if (arrays := ObjectArrays.from_arrays(summary)).recipe == RECIPE:
            ObjectArrays.join([arrays, arrays])  # which fails on arrays of other shapes

    @property
    def passes(self) -> Passes:
        """Its first use starts more of the encoder's passes."""
        encoder, graphs = self.host.encoder, object_passes(self.host.bundle)
        encoder.start(self.host.bundle, graphs)
        run = {name: partial(encoder.each, name) for name in graphs}
        dense, close = (graphs[name].preprocessing.size for name in ("dense", "close"))
        return Passes(run["dense"], dense, run["close"], close, run.get("boxes"))

    def usable(self, lesson: Lesson) -> set[int]:
        return self.host.store.pictured(lesson, SCENE)

    def variant(self, owner: DeviceClass, lesson: Lesson) -> str:
        if owner.known.background:
            return "as background"
        return "by name alone" if only_names(owner, lesson) else "as things"

    def is_outdated(self, summary: Arrays) -> bool:
        statistics = statistics_in(summary)
        return "boxes" in self.host.bundle.passes and DENSE[0] in statistics and CNN[0] not in statistics

    def learn(self, owner: DeviceClass, lesson: Lesson, examples: Sequence[Example]) -> Arrays | None:
        by_photo = [list(group) for _, group in groupby(examples, lambda each: each.photo)]
        tiles, passes = max(json.loads(each.details)["tiles"] for each in examples), self.passes
        empty = None if owner.known.background else self._empty_scene()
        boxed = partial(with_boxes, in_words(owner.name), passes=passes, empty=empty, guesses=self.guesses)
        if owner.name == OTHER:  # its photos show unlike things, so each box is guessed by itself
            scenes = (each for photo in filter(None, map(self._photo, by_photo)) for each in boxed([photo]))
            statistics = other_statistics(scenes, len(examples), passes)
            drawn = spread([group for group in by_photo if group[0].box], MOST_PICTURES)
            if photos := list(filter(None, map(self._photo, drawn))):
                statistics |= box_statistics(boxed(photos), passes, tiles)
        elif photos := list(filter(None, map(self._photo, spread(by_photo, MOST_PICTURES)))):
            statistics = object_statistics(boxed(photos), passes, tiles, locate=not only_names(owner, lesson))
        else:
            return None
        self.advance(len(examples))
        summary = ObjectArrays(statistics, self.host.bundle.backbone, tiles, frozenset())
        return summary.to_arrays() if statistics else None

    def answerer(self, catalogue: Catalogue, choices: Choices) -> Finding:
        bundle, joined, stale = self.host.bundle, {}, []
        for owner in catalogue.classes:
            parts = [summary for _, summary in self.summaries(owner)]
            try:
                if file := owner.shipped and owner.shipped.heads.get(FIND):
                    self._shipped[file] = self._shipped.get(file) or bundle.arrays(file)
                    parts.insert(0, self._shipped[file])
                earlier, pooled = self._joined.get(owner.known.id, ([], None))
                if list(map(id, earlier)) != list(map(id, parts)):
                    pooled = self.join(parts, bundle.backbone)
            except (KeyError, TypeError, ValueError) as error:
                raise bundle.damaged(f"the statistics for finding {owner.name} cannot be read") from error
            joined[owner.known.id] = parts, pooled
            if not pooled and (parts or owner.new_lessons(FIND)):
                stale.append(owner.name)
        self._joined = joined
        if stale:
            log.warning(
                "%s cannot be found, as no picture is left to learn from: teach it again", some(stale)
            )
        classes = {key: ObjectArrays.from_arrays(pooled) for key, (_, pooled) in joined.items() if pooled}
        return Finding(
            classes, catalogue.tasks(catalogue.classes), self.passes, choices, self._feedback(catalogue)
        )

    def _feedback(self, catalogue: Catalogue) -> Feedback:
        corrections, others, boxes = [], [], []
        for owner in (*catalogue.classes, catalogue.others):
            class_id = None if owner is catalogue.others else owner.known.id
            for lesson, summary in self.summaries(owner):
                if SAMPLES not in (statistics := statistics_in(summary)):
                    continue
                samples = statistics[SAMPLES].astype(np.float32)
                if class_id is None:
                    others.append(samples)
                    boxes.append(statistics)
                if class_id is not None or lesson.photos(FIND) < FEWEST_FOR_A_CLUSTER:
                    corrections.append((lesson.id, class_id, samples))
        corrections.sort(key=lambda each: each[0])
        return Feedback([each[1:] for each in corrections[-MOST_CORRECTIONS:]], others, boxes)

    def _photo(self, examples: Sequence[Example]) -> Photo | None:
        """Put together the examples that are boxes in one photo."""
        if (picture := kept_picture(self.host.store.jpeg(examples[0].photo, SCENE))) is None:
            return None
        details, sides = json.loads(examples[0].details), picture.shape[1::-1] * 2
        if (things := details["things"]) is None:
            return Photo(picture, found=np.reshape(details.get("found", ()), (-1, 4)) * sides)
        own = np.reshape([json.loads(each.box) for each in examples if each.box], (-1, 4))
        things = np.reshape(things, (-1, 4))
        boxes = np.vstack([own, things[overlaps(things, own).max(axis=1, initial=0) < 0.99]])
        return Photo(picture, "", boxes * sides, [at < len(own) for at in range(len(boxes))])

    def _empty_scene(self) -> list[Picture]:
        store = self.host.store
        pictures = (
            kept_picture(store.jpeg(each.photo, ""))
            for stored in store.read(store.pending).classes
            for lesson in (stored.lessons if stored.background else ())
            for each in lesson.examples
        )
        return list(islice((each for each in pictures if each is not None), EMPTY_PICTURES))


def only_names(owner: DeviceClass, lesson: Lesson) -> bool:
    """A correction with no box may be of a frame with other things in it, which are not background."""
    if lesson.photos(FIND) >= FEWEST_FOR_A_CLUSTER or any(each.box for each in lesson.examples):
        return False
    return owner.name != OTHER and owner.is_known_to(FIND, FEWEST_FOR_A_CLUSTER)


def object_passes(bundle: BundleGraph) -> dict[str, BundleGraph]:
    """Give the passes that find things. Only a bundle with a CNN has "boxes"."""
    if "dense" not in bundle.passes:
        raise MoteError(
            f"the bundle in {bundle.folder} is from an earlier release, and cannot find objects. Export it "
            "again with `mote-edge export build`, or teach another --bundle."
        )
    return {name: bundle.for_pass(name) for name in ("dense", "close", "boxes") if name in bundle.passes}


HEAD = FindHead
