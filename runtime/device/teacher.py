"""Teaching a running pipeline. It has each change when the call returns."""

from __future__ import annotations

import hashlib
import itertools
import json
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from mote_edge.runtime.classes.batches import FEWEST_FOR_A_CLUSTER
from mote_edge.runtime.classes.catalogue import check_class_count
from mote_edge.runtime.data.images import read_image
from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.device.combining import FIRST_LOCAL_ID, Combined
from mote_edge.runtime.device.editing import editing_layer
from mote_edge.runtime.device.judging import Addition, losses, make_report, too_alike, with_additions
from mote_edge.runtime.device.learning import (
    PHOTOS_A_BATCH,
    Describer,
    batch_arrays,
    kept_pictures,
    picture_hash,
    samples_of,
)
from mote_edge.runtime.device.object_classes import ObjectClasses, with_found
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.device.redoing import with_arrays
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.heads.label.corrections import Corrections
from mote_edge.runtime.heads.label.others import MOST_OTHERS
from mote_edge.runtime.heads.label.report import Report
from mote_edge.runtime.package.layer import OTHER, Batch, class_name
from mote_edge.runtime.package.object_files import ObjectArrays
from mote_edge.runtime.package.staging import Staging
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Picture

if TYPE_CHECKING:
    from mote_edge.runtime.device.object_photos import ObjectPhotos

_MOST_JUDGED_VIEWS = 20_000
"""Features of so many views wait in memory for the report. Later classes go unmeasured."""
_SAME_VIEW = 0.8
_EMPTY_PICTURES = 4


@dataclass(frozen=True)
class Cost:
    """What keeping some additions would do to other classes."""

    losses: dict[str, tuple[int, int]]
    """So many of so many photos that the layer remembers of a class would no longer get its label."""
    alike: tuple[str, ...]
    """Classes that lie so near that they are likely to lose some."""


class Teacher:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._folder = pipeline, pipeline.layer_folder

    def teach(
        self,
        classes: Mapping[str, Iterable[Picture]],
        background: Collection[str] = (),
        objects: Mapping[str, ObjectArrays] | None = None,
        *,
        views: bool = True,
    ) -> Report:
        """Learn new classes and known ones alike, as one change. `objects` are from `prepare_objects`."""
        additions: list[Addition] = []
        photos: dict[str, int] = {}
        given: Counter[str] = Counter()
        held_views = 0
        for name, pictures in classes.items():
            counted = _counting(pictures, given, name)
            for addition in self.prepare(name, counted, background=name in background, views=views):
                photos[addition.batch.name] = photos.get(addition.batch.name, 0) + addition.batch.photos
                held_views += sum(len(each.features.experts) for each in addition.photos)
                if held_views > _MOST_JUDGED_VIEWS:
                    addition = addition._replace(photos=())
                additions.append(addition)
            if not given[name]:
                what = "other things" if name == OTHER else f'"{name}"'
                raise MoteError(f"there is no readable photo of {what}. Give some, or leave it out.")
        kept = self.keep(additions, objects)
        judged = [each for each in kept if each.photos and each.batch.name != OTHER]
        combined, repeated = self._pipeline.combined, given.total() - sum(photos.values())
        report = make_report(combined, photos, repeated, judged)
        return with_found(report, [name for name in objects or () if not combined.is_background(name)])

    def prepare_objects(self, photos: ObjectPhotos) -> dict[str, ObjectArrays]:
        """Learn where things are, from the pictures that their classes have not had. Nothing is changed."""
        combined, stored = self._present(), ObjectClasses()
        seen = {name: stored.hashes(combined, combined.present_name(name)) for name in photos.classes}
        photos.background |= {name for name, known in combined.classes.items() if known.background}
        layer = combined.layer
        empty = (batch for batch in layer.batches if batch.background)
        files = (file for batch in empty for file in layer.pictures.get(batch.id, ()))
        photos.empty = [read_image(layer.path(file)) for file in islice(files, _EMPTY_PICTURES)]
        return dict(photos.learn(self._pipeline.passes, combined.bundle.backbone, seen))

    def prepare(
        self, name: str, pictures: Iterable[Picture], *, background: bool = False, views: bool = True
    ) -> Iterator[Addition]:
        """Run the pictures that a class has not had yet through the graph. Nothing is changed.

        The name may be `OTHER`.
        """
        combined, describer = self._present(), Describer(self._pipeline.bundle, self._pipeline.runners)
        other = name == OTHER
        name = name if other else combined.present_name(class_name(name))
        known = combined.bundle_class(name)
        if background and known and not known.background:
            raise MoteError(f'"{name}" is a class of the bundle, and not its background. Give another name.')
        new = _unseen(pictures, _hashes(combined, name), self._pipeline.bundle.preprocessing.size)
        while batch := sorted(islice(new, PHOTOS_A_BATCH), key=lambda each: each[0]):
            photos = list(describer.photos(batch, combined.expert_of(name), views=views and not other))
            key = _digest([name, [photo.hash for photo in photos]])
            arrays = batch_arrays(photos, partial(combined.expert_weights, name), every_sample=other)
            made = Batch(key, name, _class_id(combined.layer.batches, name), len(photos), background)
            yield Addition(made, photos, arrays, kept_pictures(batch))

    def cost(self, additions: Sequence[Addition]) -> Cost:
        before = self._present()
        after = with_additions(before, additions, _overruled(before, additions))
        # A correction makes no look, and brings its class no nearer to any other.
        names = {
            each.batch.name
            for each in additions
            if each.batch.photos >= FEWEST_FOR_A_CLUSTER or each.batch.name not in before.classes
        }
        alike = tuple(dict.fromkeys(chain(*too_alike(after, names - {OTHER}).values())))
        experts = Features.of(self._pipeline.probe_features, 2).experts.shape[1]
        return Cost(losses(before, after, experts), alike)

    def keep(
        self, additions: Sequence[Addition], objects: Mapping[str, ObjectArrays] | None = None
    ) -> list[Addition]:
        """Commit additions as one change. Give those that no other command has brought meanwhile."""
        with editing_layer(self._pipeline.combined) as (combined, staging):
            layer, kept = combined.layer, list[Addition]()
            for each in additions:
                if not set(each.arrays["hashes"].tolist()) <= _hashes(combined, each.batch.name):
                    class_id = _class_id([*layer.batches, *(other.batch for other in kept)], each.batch.name)
                    kept.append(each._replace(batch=replace(each.batch, class_id=class_id)))
            added = [each.batch for each in kept]
            for given, arrays in (objects or {}).items():
                name = combined.present_name(given)
                if not arrays.hashes <= ObjectClasses().hashes(combined, name):
                    file = staging.add_arrays("objects", arrays.to_arrays())
                    key = _digest([name, arrays.backbone, arrays.recipe, sorted(arrays.hashes)])
                    class_id = _class_id([*layer.batches, *added], name)
                    added.append(Batch(key, name, class_id, len(arrays.hashes), objects=file))
            if added:
                _commit(combined, staging, added, kept)
        self._pipeline.refresh()
        return kept

    def _present(self) -> Combined:
        self._pipeline.refresh()
        return self._pipeline.combined


def _commit(combined: Combined, staging: Staging, added: Sequence[Batch], kept: Sequence[Addition]) -> None:
    """`added` are the batches of `kept`, and those of objects."""
    names = list(dict.fromkeys(batch.name for batch in added))
    check_class_count(len({*combined.classes, *names} - {OTHER}))
    every = (*combined.others, *(each.batch for each in kept))
    if sum(batch.photos for batch in every if batch.name == OTHER) > MOST_OTHERS:
        raise MoteError(f"a device keeps {MOST_OTHERS:,} pictures of other things. See `forget --other`.")
    ids = {batch.id for batch in added}
    redone = [batch for batch in combined.lacking if batch.id in ids]
    layer = combined.layer.changed("teach", names, added, redone + _overruled(combined, kept))
    layer = with_arrays(layer, staging, combined.space, {each.batch.id: each.arrays for each in kept})
    pictures = {
        each.batch.id: [staging.add("picture", ".jpg", jpeg) for jpeg in each.pictures]
        for each in kept
        if layer.keeps_pictures
    }
    replace(layer, pictures=layer.pictures | pictures).commit(staging)


def _counting(pictures: Iterable[Picture], counts: Counter[str], name: str) -> Iterator[Picture]:
    for picture in pictures:
        counts[name] += 1
        yield picture


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def _hashes(combined: Combined, name: str) -> set[int]:
    return {key for batch in combined.usable(name) for key in combined.arrays[batch.id]["hashes"].tolist()}


def _unseen(pictures: Iterable[Picture], seen: set[int], size: int) -> Iterator[tuple[int, Picture]]:
    """Leave out repeats, and shrink large photos, since a batch of them waits in memory."""
    for picture in pictures:
        key = picture_hash(picture)
        if key not in seen:
            seen.add(key)
            yield key, shrink(picture, 2 * size).view(type(picture))


def _class_id(batches: Sequence[Batch], name: str) -> int:
    """Take it from the name, so that devices which are taught the same class give it the same id."""
    ids = {batch.name: batch.class_id for batch in batches}
    first, taken = zlib.crc32(name.encode()), set(ids.values())
    free = (FIRST_LOCAL_ID + number % FIRST_LOCAL_ID for number in itertools.count(first))
    return ids.get(name) or next(each for each in free if each not in taken)


def _overruled(combined: Combined, additions: Sequence[Addition]) -> list[Batch]:
    """List the earlier corrections that gave the same views to another class."""
    overruled: list[Batch] = []
    for batch, _, arrays, _ in additions:
        if batch.photos >= FEWEST_FOR_A_CLUSTER or combined.stats is None:
            continue
        views, names = samples_of(arrays).descriptor, [*combined.classes, batch.name]
        new = Corrections(combined.stats, views, np.full(len(views), names.index(batch.name)))
        overruled += (
            old
            for name in {*combined.batches, OTHER} - {batch.name}
            for old in combined.usable(name)
            if old.photos < FEWEST_FOR_A_CLUSTER
            and new(samples_of(combined.arrays[old.id]))[1].min() > _SAME_VIEW
        )
    return overruled
