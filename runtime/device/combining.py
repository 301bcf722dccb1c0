"""A bundle's classes and a layer's, as one set."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mote_edge.runtime.classes.batches import FEWEST_FOR_A_CLUSTER, with_batches
from mote_edge.runtime.classes.catalogue import KnownClass, Task, Tasks, check_class_count, classes_of
from mote_edge.runtime.classes.clusters import clusters_of
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.device.learning import sample_descriptors
from mote_edge.runtime.device.spaces import file_of_space, space_of
from mote_edge.runtime.heads.label.cascade import MOST_CASCADED_CLASSES
from mote_edge.runtime.heads.label.choices import Choices, columns_by_name
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.corrections import Corrections
from mote_edge.runtime.heads.label.decider import Decider, NoClasses
from mote_edge.runtime.heads.label.fusion import merging_weights
from mote_edge.runtime.heads.label.others import Others
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.layer import LAYER_FOLDER, OTHER, Batch, Layer
from mote_edge.runtime.package.manifest import consistently
from mote_edge.runtime.system.types import Arrays, Floats

FIRST_LOCAL_ID = 2**30
"""A model counts its ids from 0, and never gets here."""
LOCAL_TASK = "taught"


class Combined:
    """It depends on what the layer holds, and not on the order in which that came."""

    def __init__(
        self,
        bundle: Bundle,
        layer: Layer,
        earlier: Combined | None = None,
        unsaved: Mapping[str, Arrays] | None = None,
    ) -> None:
        """`earlier` is of the same bundle, and saves work. `unsaved` has some batches' arrays, by id."""
        self.bundle, self.layer = bundle, layer
        self.own: ClassStatistics | None = (
            earlier.own if earlier else bundle.class_statistics() if bundle.tasks else None
        )
        self.space: Arrays = earlier.space if earlier else space_of(bundle)
        self.arrays: dict[str, Arrays] = self._read(
            {**(earlier.arrays if earlier else {}), **(unsaved or {})}
        )
        self._own_names = _bundle_names(bundle, layer)
        self._clusters: dict[tuple[object, ...], Statistics] = dict(earlier._clusters) if earlier else {}
        self.batches: dict[str, list[Batch]] = {}
        """By the name that their class has now."""
        self.object_batches: dict[str, list[Batch]] = {}
        for batch in layer.batches:
            kind = self.object_batches if batch.objects else self.batches
            kind.setdefault(self.present_name(batch.name), []).append(batch)
        self.others = self.batches.pop(OTHER, [])
        self.tasks = self._tasks()
        self.classes = {known.name: known for known, _ in classes_of(self.tasks)}
        check_class_count(len(self.classes))
        self._earlier: ClassStatistics | None = (
            vars(earlier).get("stats", earlier._earlier) if earlier else None
        )

    @cached_property
    def stats(self) -> ClassStatistics | None:
        """None if there is no class."""
        earlier, self._earlier = self._earlier, None
        return self._stats(earlier) if self.classes else None

    def present_name(self, name: str) -> str:
        """Follow the renaming of a bundle's class, in its model."""
        return self._own_names.get(name, (name,))[0]

    def bundle_class(self, name: str) -> KnownClass | None:
        return self._own_names[name][1] if name in self._own_names else None

    @property
    def lacking(self) -> list[Batch]:
        """The batches that have no rows in this bundle's features."""
        return [batch for batch in self.layer.batches if batch.id not in self.arrays and not batch.objects]

    @property
    def to_teach_again(self) -> list[str]:
        """The classes of which nothing that was taught here fits this bundle, and is not in it either."""
        return [
            name
            for name, batches in self.batches.items()
            if not any(batch.id in self.arrays or batch.id in self._merged(name) for batch in batches)
        ]

    def taught(self, name: str) -> list[Batch]:
        """Give all of a class's batches, of either kind."""
        return [*self.batches.get(name, ()), *self.object_batches.get(name, ())]

    def is_background(self, name: str) -> bool:
        return bool((known := self.classes.get(self.present_name(name))) and known.background)

    def finds(self, name: str) -> bool:
        """Tell whether a class was taught to be found."""
        return name in self.object_batches or bool(
            (known := self.bundle_class(name)) and "find" in known.heads
        )

    def usable(self, name: str) -> list[Batch]:
        return sorted(
            (
                batch
                for batch in (self.others if name == OTHER else self.batches.get(name, ()))
                if batch.id in self.arrays
            ),
            key=lambda each: each.id,
        )

    def expert_of(self, name: str) -> int:
        """Give the place of a class's own expert, or -1."""
        known, own = self.bundle_class(name), self.own
        return int(own.owner[own.statistics.class_ids == known.id].item()) if own and known else -1

    def expert_weights(self, name: str, means: Floats) -> Floats:
        """Take a class's own expert or, as MoTE does for a class that has none, a blend."""
        weights, owner, own = np.zeros(len(means), np.float32), self.expert_of(name), self.own
        if own is None or self.bundle.routed:  # only one was run
            weights[0] = 1
        elif owner >= 0:
            weights[owner] = 1
        else:
            weights[: own.experts] = merging_weights(means[: own.experts], own.prototypes, own.owner)
        return weights

    def decider(self, choices: Choices, *, cascade: bool = False) -> Decider:
        """With `cascade`, it has one for the small pass too, where the rule and the rows allow."""
        if self.stats is None:
            return NoClasses()
        decider, small = self._decider(self.stats, choices, small=False), self.stats.small
        fits = self.bundle.rule.method.routed and not choices.rule and self._all_have_small
        if cascade and small and fits and len(self.classes) <= MOST_CASCADED_CLASSES:
            decider.small = self._decider(small, choices, small=True)
        return decider

    def correct(self, decider: Decider, stats: ClassStatistics) -> None:
        """Give this layer's corrections to a decider of the same classes, made from `stats`."""
        decider.corrections = self._corrections(stats, small=False)
        if decider.small and stats.small and self._all_have_small:
            decider.small.corrections = self._corrections(stats.small, small=True)

    @property
    def _all_have_small(self) -> bool:
        return all("small.wide.means" in arrays for arrays in self.arrays.values())

    def _decider(self, stats: ClassStatistics, choices: Choices, *, small: bool) -> Decider:
        others = Others(stats, pictures) if len(pictures := self._other_pictures(small)) else None
        corrections = self._corrections(stats, small=small)
        return Decider(self.tasks, stats, self.bundle.rule, choices, corrections, others)

    def _corrections(self, stats: ClassStatistics, *, small: bool) -> Corrections | None:
        views = [
            (view, column)
            for column, name in enumerate(self.classes)
            for batch in self.usable(name)
            if batch.photos < FEWEST_FOR_A_CLUSTER
            for view in sample_descriptors(self.arrays[batch.id], small=small)
        ]
        return Corrections(stats, *map(np.array, zip(*views, strict=True))) if views else None

    def _other_pictures(self, small: bool) -> Floats:
        """Give their descriptors, less those of photos that were given to a class too."""
        parts = [self.arrays[batch.id] for batch in self.usable(OTHER)]
        if not parts:
            return np.empty(0)
        taught = [self.arrays[batch.id]["hashes"] for name in self.batches for batch in self.usable(name)]
        views = [sample_descriptors(part, small=small) for part in parts]
        hashes = np.concatenate(
            [part["hashes"][: len(each)] for part, each in zip(parts, views, strict=True)]
        )
        return np.asarray(np.concatenate(views)[~np.isin(hashes, np.concatenate([hashes[:0], *taught]))])

    def _read(self, known: dict[str, Arrays]) -> dict[str, Arrays]:
        layer = self.layer
        files = layer.rows.get(file_of_space(layer, self.space) or "", {})
        return {
            batch.id: known.get(batch.id) or layer.arrays(files[batch.id])
            for batch in layer.batches
            if batch.id in known or batch.id in files
        }

    def _merged(self, name: str) -> tuple[str, ...]:
        return known.lessons if (known := self.bundle_class(name)) else ()

    def _tasks(self) -> Tasks:
        """A task stays when all its classes are forgotten, as its expert keeps its place in the graph."""
        shown = {known.id: _called(known, name) for name, known in self._own_names.values()}
        tasks = [
            replace(task, classes=tuple(shown[known.id] for known in task.classes if known.id in shown))
            for task in self.bundle.tasks
        ]
        local = [
            KnownClass(batches[0].class_id, name, any(batch.background for batch in batches))
            for name in sorted(self.batches)
            if not self.bundle_class(name) and (batches := self.usable(name))
        ]
        return (*tasks, Task(FIRST_LOCAL_ID, LOCAL_TASK, tuple(local), None, ()))

    def _stats(self, earlier: ClassStatistics | None) -> ClassStatistics:
        own, earlier_clusters, self._clusters = self.own, self._clusters, {}
        if own and not (self.layer.batches or self.layer.hidden or self.layer.renamed):
            return own
        changed = []
        for name in self.batches:
            if ids := [batch.id for batch in self.usable(name) if batch.id not in self._merged(name)]:
                key = (class_id := self.classes[name].id), *ids
                self._clusters[key] = earlier_clusters.get(key) or self._class_clusters(name, class_id, ids)
                changed.append(class_id)
        others = [own.clusters.rows(~np.isin(own.clusters.class_ids, changed))] if own else []
        stats = ClassStatistics.of(
            self.tasks, Statistics.join([*others, *self._clusters.values()])
        ).following(earlier)
        if own is None or own.head is None:
            return stats
        # Prototypes stand in for the classes that have no row of the head.
        rows = dict(zip(own.statistics.class_ids.tolist(), own.head, strict=True))
        head = map(rows.get, stats.statistics.class_ids.tolist(), stats.prototypes)
        return replace(stats, head=np.array(list(head)))

    def _class_clusters(self, name: str, class_id: int, batch_ids: list[str]) -> Statistics:
        rows = [
            Statistics.from_arrays(self.arrays[key] | {"class_ids": np.array([class_id])})
            for key in batch_ids
        ]
        own = clusters_of(self.own.clusters, [class_id]) if self.own and self.bundle_class(name) else None
        directions = (self.own.clusters if self.own else rows[0]).descriptor.directions.shape[1]
        return with_batches(own, [row.with_directions(directions) for row in rows])[0]


def open_combined(folder: Path) -> Combined:
    """Read a bundle and its layer, with no backend."""
    bundle, layer = Bundle.open(folder), folder / LAYER_FOLDER
    return consistently(layer, lambda: Combined(bundle, Layer.open(layer)))


def _bundle_names(bundle: Bundle, layer: Layer) -> dict[str, tuple[str, KnownClass]]:
    """Map the present and former names of the bundle's unforgotten classes to each one and its name here."""
    classes = [known for known, _ in classes_of(bundle.tasks)]
    columns, taken = columns_by_name(classes), {known.name for known in classes}
    hidden = {columns.get(name) for name in layer.hidden}
    renamed = {
        columns.get(old): new
        for old, new in layer.renamed.items()
        if new not in taken or new in layer.renamed or new in layer.hidden
    }
    shown = {at: (renamed.get(at, known.name), known) for at, known in enumerate(classes) if at not in hidden}
    former = {name: shown[at] for name, at in columns.items() if at in shown and name not in taken}
    return former | {pair[0]: pair for pair in shown.values()}


def _called(known: KnownClass, name: str) -> KnownClass:
    return (
        known
        if name == known.name
        else replace(known, name=name, former_names=(*known.former_names, known.name))
    )
