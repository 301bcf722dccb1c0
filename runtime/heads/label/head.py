"""The head that gives a whole picture one label."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.clusters import FEWEST_FOR_A_CLUSTER, pool, with_lessons
from mote_edge.runtime.classes.device_catalogue import Catalogue, DeviceClass
from mote_edge.runtime.classes.examples import LABEL, Example, Lesson
from mote_edge.runtime.classes.statistics import HANDEDNESS_DIRECTIONS, Moments, Statistics
from mote_edge.runtime.data.images import kept_picture
from mote_edge.runtime.encoder import handedness
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.heads.head import Head, Host
from mote_edge.runtime.heads.label.cascade import Exit
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.corrections import Corrections
from mote_edge.runtime.heads.label.decider import Decider, NoClasses
from mote_edge.runtime.heads.label.fusion import merging_weights
from mote_edge.runtime.heads.label.left_out import has_spread
from mote_edge.runtime.heads.label.others import Others
from mote_edge.runtime.heads.label.summaries import (
    DIRECTIONS,
    example_features,
    has_samples,
    label_space,
    row_of,
    sample_descriptors,
    samples,
    small_samples,
    summarise,
)
from mote_edge.runtime.heads.label.views import further_views, views_each
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Floats, Integers, Picture

MOST_CORRECTIONS = 2000
"""Only the newest decide outright. Older ones still count toward their class's prototypes."""
_SAVED_AT_ONCE = 32


class Learned(NamedTuple):
    """One state of the classes, as labelling knows them."""

    catalogue: Catalogue
    classes: list[DeviceClass]
    """Those that can be answered, in the order of the scores' columns."""
    stats: ClassStatistics | None
    corrections: list[tuple[Lesson, Arrays, int]]
    """Each with its summary and its class's column."""
    others: list[tuple[Lesson, Arrays]]


class LabelHead(Head):
    name = LABEL

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._clusters: dict[int, tuple[list[object], Statistics]] = {}
        """By class id: what its clusters were made from, and they."""
        self._last: ClassStatistics | None = None
        self._present: Learned | None = None
        """The state that answers."""

    @staticmethod
    def space_of(bundle: BundleGraph) -> Arrays:
        return label_space(bundle.preprocessing, bundle.arrays(bundle.probe_files[1]))

    @staticmethod
    def join(summaries: Sequence[Arrays], backbone: str) -> Arrays:
        return with_lessons(None, [row_of(each, 0) for each in summaries])[0].to_arrays()

    @staticmethod
    def check(summary: Arrays, space: Arrays) -> None:
        row, width = row_of(summary, 0), space["probes"].shape[1]
        descriptors = [row.descriptor.means, *([sample_descriptors(summary)] if has_samples(summary) else [])]
        if pool(Statistics.join([row, row])).counts[0] < 2 or any(
            e.shape[1:] != (width,) for e in descriptors
        ):
            raise ValueError("its statistics are not of its features")
        usual = Moments.of_class(np.zeros((1, handedness.WIDTH), np.float32), HANDEDNESS_DIRECTIONS)
        if [each.shape for each in row.handedness or usual] != [each.shape for each in usual]:
            raise ValueError("its handedness has another shape")

    def usable(self, lesson: Lesson) -> set[int]:
        return self.host.store.with_features(lesson, self.space.key) | self.host.store.pictured(lesson)

    def variant(self, owner: DeviceClass, lesson: Lesson) -> str:
        return f"with {self.views(owner, lesson)} views and {self._small_width} small features"

    def views(self, owner: DeviceClass, lesson: Lesson, fewer: int = 0) -> int:
        """Give the number of further views of each photo. A correction of a well-known class has none."""
        if lesson.feedback or not owner.stored:
            return 0
        if (photos := lesson.photos(LABEL)) < FEWEST_FOR_A_CLUSTER:
            largest, photos = owner.lesson_sizes
            if owner.shipped or largest >= FEWEST_FOR_A_CLUSTER:
                return 0
        return views_each(max(1, photos - fewer))

    def learn(self, owner: DeviceClass, lesson: Lesson, examples: Sequence[Example]) -> Arrays | None:
        features = list(self.features(owner, lesson, examples).values())
        if not features:
            return None
        if lesson.feedback:  # with no samples it is no correction, here or on another device
            return summarise(features, 0, corrects=False)
        return summarise(features, self.views(owner, lesson)) if owner.stored else samples(features)

    def features(self, owner: DeviceClass, lesson: Lesson, examples: Sequence[Example]) -> dict[int, Arrays]:
        """Give some examples' features by id, running the encoder on the pictures of those that lack any."""
        store, needed = self.host.store, self.views(owner, lesson)
        # A lesson with one photo fewer has more views. With those at hand, a removal needs no encoder.
        wanted = self.views(owner, lesson, fewer=1)
        found = store.features(lesson, self.space.key, examples)
        lacking = [each for each in examples if not self._is_complete(found.get(each.id), needed)]
        for start in range(0, len(lacking), _SAVED_AT_ONCE):
            made = {}
            for each in lacking[start : start + _SAVED_AT_ONCE]:
                if (picture := kept_picture(store.jpeg(each.photo, each.box))) is not None:
                    made[each.id] = self._describe(owner, picture, wanted)
                self.advance(1)
            if made:
                store.keep_features(lesson, self.space, made)
            found |= made
        return {each.id: found[each.id] for each in examples if each.id in found}

    def _is_complete(self, features: Arrays | None, views: int) -> bool:
        if features is None or len(features["views"]) < views:
            return False
        return self._small_width in (None, np.size(features.get("small", ())))

    def learned(self, catalogue: Catalogue, instead: Mapping[int, Arrays] | None = None) -> Learned:
        """Pool each class's lessons. `instead` has other summaries for some lessons, by id."""
        if not instead and (present := self._present) and present.catalogue is catalogue:
            return present
        taught = {
            each.known.id: [(one, (instead or {}).get(one.id, own)) for one, own in self.summaries(each)]
            for each in catalogue.classes
        }
        by_id = {each.known.id: each for each in catalogue.classes if each.shipped or taught[each.known.id]}
        classes = [by_id[known.id] for task in catalogue.tasks(by_id.values()) for known in task.classes]
        corrections = [
            (lesson, summary, column)
            for column, each in enumerate(classes)
            for lesson, summary in taught[each.known.id]
            if has_samples(summary) and summary["counts"][0] < FEWEST_FOR_A_CLUSTER
        ]
        others = self.summaries(catalogue.others)
        if corrections:  # which a later "none of mine" overrules
            corrections += [(*each, -1) for each in others if each[0].photos(LABEL) < FEWEST_FOR_A_CLUSTER]
        corrections = sorted(corrections, key=lambda each: each[0].id)[-MOST_CORRECTIONS:]
        stats = self._statistics(catalogue, classes, taught) if classes else None
        return Learned(catalogue, classes, stats, corrections, others)

    def answerer(self, catalogue: Catalogue, choices: Choices) -> Decider:
        self._present = self.learned(catalogue)
        return self.decider(self._present, choices, cascade=True)

    def decider(self, learned: Learned, choices: Choices, *, cascade: bool = False) -> Decider:
        """With `cascade`, it lets the small pass answer, where the rule and the statistics allow."""
        if (stats := learned.stats) is None:
            return NoClasses()
        corrections = others = None
        views = [sample_descriptors(summary) for _, summary, _ in learned.corrections]
        columns = np.repeat([column for *_, column in learned.corrections], list(map(len, views))).astype(int)
        if learned.corrections:
            corrections = Corrections(stats, np.concatenate(views), columns)
        if learned.others:
            others = Others(stats, np.concatenate([sample_descriptors(each) for _, each in learned.others]))
        tasks = learned.catalogue.tasks(learned.classes)
        decider = Decider(tasks, stats, self.host.rule, choices, corrections, others)
        if cascade and self.host.rule.method.routed and not choices.rule and (small := stats.small):
            decider.exit = self._exit(learned, small, columns)
        return decider

    def _exit(self, learned: Learned, stats: ClassStatistics, columns: Integers) -> Exit | None:
        """There is none unless all that was learned came through this bundle's small pass."""
        marked = [small_samples(each) for _, each, _ in learned.corrections]
        marked += [small_samples(each) for _, each in learned.others]
        marked.append(stats.clusters.descriptor.means[:0])
        if any(each.shape[1] != self._small_width for each in marked) or not has_spread(stats):
            return None
        descriptors = np.concatenate(marked)
        columns = np.pad(columns, (0, len(descriptors) - len(columns)), constant_values=-1)
        return Exit(stats, descriptors, columns, eager=self.host.rule.eager, patient=self.host.rule.patient)

    @cached_property
    def _small_width(self) -> int | None:
        bundle = self.host.bundle
        if "small" not in bundle.passes:
            return None
        return int(bundle.arrays(bundle.for_pass("small").probe_files[1])["small"][0].size)

    def _statistics(
        self,
        catalogue: Catalogue,
        classes: list[DeviceClass],
        taught: Mapping[int, list[tuple[Lesson, Arrays]]],
    ) -> ClassStatistics:
        shipped = self.host.shipped
        if shipped and not catalogue.taught.classes:
            return shipped
        earlier, clusters = self._clusters, {}
        for each in classes:
            if lessons := taught[each.known.id]:
                sources: list[object] = [each.shipped, *(summary for _, summary in lessons)]
                old, pooled = earlier.get(each.known.id, ([], None))
                if pooled is None or list(map(id, old)) != list(map(id, sources)):
                    pooled = self._pooled(each, [summary for _, summary in lessons])
                clusters[each.known.id] = sources, pooled
        self._clusters, parts = clusters, [pooled for _, pooled in clusters.values()]
        if shipped:
            ids = {e.shipped.id: e.known.id for e in classes if e.shipped and e.known.id not in clusters}
            here = np.array([ids.get(class_id, -1) for class_id in shipped.clusters.class_ids.tolist()])
            parts.insert(0, replace(shipped.clusters, class_ids=here).rows(here >= 0))
        stats = ClassStatistics.of(catalogue.tasks(classes), Statistics.join(parts)).following(self._last)
        if shipped and shipped.head is not None:  # prototypes stand in for the classes that TUNA's head lacks
            rows = dict(zip(shipped.statistics.class_ids.tolist(), shipped.head, strict=True))
            head = map(rows.get, (e.shipped.id if e.shipped else -1 for e in classes), stats.prototypes)
            stats = replace(stats, head=np.array(list(head)))
        self._last = stats
        return stats

    def _pooled(self, owner: DeviceClass, summaries: list[Arrays]) -> Statistics:
        shipped, own = self.host.shipped, None
        directions = shipped.clusters.descriptor.directions.shape[1] if shipped else DIRECTIONS
        if shipped and owner.shipped:
            own = shipped.clusters.rows(shipped.clusters.class_ids == owner.shipped.id)
            own = replace(own, class_ids=np.full_like(own.class_ids, owner.known.id))
        return with_lessons(own, [row_of(e, owner.known.id).with_directions(directions) for e in summaries])[
            0
        ]

    def _describe(self, owner: DeviceClass, picture: Picture, views: int) -> Arrays:
        bundle, encoder, outputs = self.host.bundle, self.host.encoder, []
        for view in (picture, *further_views(picture, views)):
            pixels = bundle.preprocessing(view)[None]
            outputs.append(
                encoder.full(pixels) | ({"small": encoder.small([view])} if encoder.has_small else {})
            )
        hand = handedness.handedness(bundle.preprocessing(picture)[None])
        features = Features.of(join_arrays(outputs) | {"handedness": hand})
        return example_features(features, self._expert_feature(owner, picture, features))

    def _expert_feature(self, owner: DeviceClass, picture: Picture, features: Features) -> Floats:
        """Take the class's own expert's or, as MoTE does for a class that has none, a blend of all."""
        shipped, routed, expert = self.host.shipped, self.host.bundle.routed, -1
        if shipped and owner.shipped:
            expert = int(shipped.owner[shipped.statistics.class_ids == owner.shipped.id].item())
        if routed and expert >= 0:
            return np.asarray(self.host.encoder.experts([picture], np.array([expert]))[0])
        seen = features.experts[0]
        if routed or shipped is None or expert >= 0:
            return np.asarray(seen[max(expert, 0)])
        seen = seen[: shipped.experts]
        return np.asarray(merging_weights(seen, shipped.prototypes, shipped.owner) @ seen)


HEAD = LabelHead
