"""Folding what devices were taught into a model."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mote_edge.export.reference import reference_outputs
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.models.presets import PRESETS
from mote_edge.models.recipe import RECIPES
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.batches import with_batches
from mote_edge.runtime.classes.catalogue import KnownClass, classes_of, only
from mote_edge.runtime.classes.clusters import clusters_of
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.device.spaces import feature_space, preprocessing_in, same_space
from mote_edge.runtime.device.taught_file import TaughtFile
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.label.choices import columns_by_name
from mote_edge.runtime.package.layer import Batch
from mote_edge.runtime.package.object_files import ObjectArrays
from mote_edge.runtime.package.staging import writing
from mote_edge.runtime.system.errors import MoteError

_Rows = list[tuple[Batch, Statistics]]


@dataclass(frozen=True)
class Merged:
    model: Model
    added: dict[str, int]
    extended: dict[str, int]
    """Both give each class's new photos."""
    repeated: int
    """Photos in batches that the model had already."""
    waiting: int
    """Corrections that are too few and too unlike their class to be taken yet."""


class _Class(NamedTuple):
    known: KnownClass
    clusters: Statistics
    photos: int
    objects: ObjectArrays | None = None


def merge_taught(folder: Path, paths: Sequence[Path], backbone: str | None = None) -> Merged:
    """Extend known classes, and add the others as one task with no expert, in a new model if need be."""
    files = {path: TaughtFile.read(path) for path in paths}
    with writing(folder):
        model, loaded = _model_for(folder, files[paths[0]], backbone)
        space = feature_space(loaded.preprocessing, reference_outputs(loaded))
        if other := next((path for path, file in files.items() if not same_space(file.space, space)), None):
            raise MoteError(
                f"{other} was taught on another backbone, size or shared adapter than the model in "
                f"{folder} has. Install the model's bundle on that device, which learns its classes again "
                "from the pictures that it kept, and run `export taught` again."
            )
        classes = [known for known, _ in classes_of(model.tasks)]
        columns, repeated = columns_by_name(classes), 0
        seen = {key for known in classes for key in known.lessons}
        given: dict[str, _Rows] = {}
        for file in files.values():
            for place, batch in enumerate(file.batches):
                if batch.id in seen:
                    repeated += batch.photos
                    continue
                seen.add(batch.id)
                name = classes[columns[batch.name]].name if batch.name in columns else batch.name
                given.setdefault(name, []).append((batch, file.rows.rows(slice(place, place + 1))))
        boxed: dict[str, dict[str, ObjectArrays]] = {}
        for batch, arrays in (pair for file in files.values() for pair in file.objects.items()):
            name = classes[columns[batch.name]].name if batch.name in columns else batch.name
            if batch.id not in seen and arrays.fits(model.backbone.sha256) and name in {*columns, *given}:
                boxed.setdefault(name, {})[batch.id] = arrays
        stored, merged = model.statistics(model.tasks) if classes else None, dict[str, _Class]()
        for name in sorted({*given, *boxed}):
            new_id = model.next_class_id + len(merged.keys() - columns)
            background = any(batch.background for batch, _ in given.get(name, ()))
            known = classes[columns[name]] if name in columns else KnownClass(new_id, name, background)
            clusters = clusters_of(stored, [known.id]) if stored and name in columns else None
            learned = _with_rows(model, known, clusters, given.get(name, []))
            merged[name] = _with_objects(learned, boxed.get(name, {}))
        old = {
            name: each for name, each in merged.items() if name in columns and (each.photos or each.objects)
        }
        new = {name: each for name, each in merged.items() if name not in columns}
        model = _extended(model, list(old.values())) if old else model
        model = _added(model, list(new.values()), loaded) if new else model
    added, extended = ({name: each.photos for name, each in part.items()} for part in (new, old))
    offered = sum(batch.photos for rows in given.values() for batch, _ in rows)
    return Merged(model, added, extended, repeated, offered - sum(each.photos for each in merged.values()))


def _model_for(folder: Path, file: TaughtFile, backbone: str | None) -> tuple[Model, Backbone]:
    if model := Model.find(folder):
        return model, model.load_backbone(backbone)
    preprocessing, (spec, weights) = preprocessing_in(file.space), find_backbone(backbone or file.backbone)
    fitting = (each for each in PRESETS.values() if spec.nearest_size(each.size) == preprocessing.size)
    preset = next(fitting, PRESETS["accurate"])
    recipe = preset.applied_to(RECIPES["default"]).changed(framing=preprocessing.framing)
    model = Model(folder, spec, preprocessing.size, recipe, precision=preset.precision)
    return model, Backbone(spec, weights, model.size, model.recipe.reading)


def _with_rows(model: Model, known: KnownClass, stored: Statistics | None, given: _Rows) -> _Class:
    given = sorted(given, key=lambda each: each[0].id)
    rows = [replace(row, class_ids=np.array([known.id])) for _, row in given]
    clusters, waiting = with_batches(
        stored, rows if model.recipe.rows.alignment_epochs is None else list(map(_aligned, rows))
    )
    taken = [batch for place, (batch, _) in enumerate(given) if place not in waiting]
    known = replace(known, lessons=tuple(sorted([*known.lessons, *(batch.id for batch in taken)])))
    return _Class(known, clusters, sum(batch.photos for batch in taken))


def _with_objects(learned: _Class, batches: dict[str, ObjectArrays]) -> _Class:
    if not batches:
        return learned
    known = replace(learned.known, lessons=tuple(sorted([*learned.known.lessons, *batches])))
    return learned._replace(known=known, objects=ObjectArrays.join([batches[key] for key in sorted(batches)]))


def _objects(classes: list[_Class]) -> dict[str, ObjectArrays]:
    return {each.known.name: each.objects for each in classes if each.objects}


def _extended(model: Model, classes: list[_Class]) -> Model:
    by_id = {each.known.id: each.known for each in classes}
    tasks = tuple(
        replace(task, classes=tuple(by_id[known.id] for known in task.classes))
        for task in only(model.tasks, by_id)
    )
    return model.with_clusters(
        Statistics.join([each.clusters for each in classes]), None, tasks, _objects(classes)
    )


def _added(model: Model, classes: list[_Class], backbone: Backbone) -> Model:
    taken, clusters = (
        {task.name for task in model.tasks},
        Statistics.join([each.clusters for each in classes]),
    )
    name = next(name for number in itertools.count(1) if (name := f"taught-{number}") not in taken)
    return model.with_task(
        name, [each.known for each in classes], None, clusters, backbone, None, _objects(classes)
    )


def _aligned(row: Statistics) -> Statistics:
    """Add what TUNA's alignment reads, as far as a row tells it."""
    (directions,) = row.expert.directions.astype(np.float32)
    return replace(
        row, training={"covariances": (directions.T @ directions)[None], "head": unit(row.expert.means)}
    )
