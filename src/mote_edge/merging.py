"""Folding what devices were taught into a model."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.models.presets import PRESETS
from mote_edge.models.recipe import RECIPES
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import KnownClass, classes_of, columns_by_name, ids_of, only
from mote_edge.runtime.classes.clusters import clusters_of, with_lessons
from mote_edge.runtime.classes.device_catalogue import free_id
from mote_edge.runtime.classes.examples import LABEL
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.head import head_named
from mote_edge.runtime.heads.label.summaries import preprocessing_in, row_of
from mote_edge.runtime.package.staging import writing
from mote_edge.runtime.package.taught_file import PackedLesson, TaughtFile
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays
from mote_edge.taught_spaces import preset_of, space_of


@dataclass(frozen=True)
class Merged:
    model: Model
    added: dict[str, int]
    extended: dict[str, int]
    """Both give each class's new photos."""
    repeated: int
    """Photos in lessons that the model had already."""
    waiting: int
    """Corrections that are too few and too unlike their class to be taken yet."""


class _Class(NamedTuple):
    known: KnownClass
    clusters: Statistics
    photos: int
    heads: dict[str, Arrays]
    """The new summaries of the heads other than labelling."""


def merge_taught(folder: Path, paths: Sequence[Path], backbone: str | None = None) -> Merged:
    """Extend known classes, and add the others as one task with no expert, in a new model if need be."""
    files = {path: TaughtFile.read(path) for path in paths}
    with writing(folder):
        model, loaded = _model_for(folder, files[paths[0]], backbone)
        space = space_of(loaded)
        if other := next((path for path, e in files.items() if not space.is_like(e.spaces[LABEL])), None):
            raise MoteError(
                f"{other} was taught on another backbone, size or shared adapter than the model in "
                f"{folder} has. Install the model's bundle on that device, which learns its classes again "
                "from the pictures that it kept, and run `export taught` again."
            )
        known = {each.name: each for each, _ in classes_of(model.tasks)}
        given, repeated = _new_lessons(list(known.values()), files.values())
        stored, taken = model.statistics(model.tasks) if known else None, set(ids_of(model.remembered))
        old, new = list[_Class](), list[_Class]()
        for name, lessons in sorted(given.items()):
            if stored and name in known:
                merged = _merged(model, known[name], clusters_of(stored, [known[name].id]), lessons)
                old += [merged] * (merged.known != known[name])
            elif any(LABEL in each.summaries for each in lessons):
                taken.add(class_id := free_id(name, taken, lessons[0].class_id))  # as the devices answer it
                added = KnownClass(class_id, name, any(each.background for each in lessons))
                new.append(_merged(model, added, None, lessons))
        model = _extended(model, old) if old else model
        model = _added(model, sorted(new, key=lambda each: each.known.id), loaded) if new else model
    photos = ({each.known.name: each.photos for each in part} for part in (new, old))
    offered = sum(each.photos for lessons in given.values() for each in lessons if LABEL in each.summaries)
    return Merged(model, next(photos), next(photos), repeated, offered - sum(e.photos for e in (*old, *new)))


def _new_lessons(
    classes: Sequence[KnownClass], files: Iterable[TaughtFile]
) -> tuple[dict[str, list[PackedLesson]], int]:
    """Give those that the model lacks, by its name for their class, and count the others' photos."""
    names = {name: classes[column].name for name, column in columns_by_name(classes).items()}
    merged = {key: known.name for known in classes for key in known.lessons}
    given, seen, repeated = dict[str, list[PackedLesson]](), set(merged), 0
    for file in files:
        # A class that was renamed on its device is known by a lesson that the model has of it.
        here = names | {each.name: merged[each.key] for each in file.lessons if each.key in merged}
        for lesson in file.lessons:
            if lesson.key in seen:
                repeated += lesson.photos * (LABEL in lesson.summaries)
            else:
                given.setdefault(here.get(lesson.name, lesson.name), []).append(lesson)
            seen.add(lesson.key)
    return given, repeated


def _model_for(folder: Path, file: TaughtFile, backbone: str | None) -> tuple[Model, Backbone]:
    if model := Model.find(folder):
        return model, model.load_backbone(backbone)
    preprocessing, (spec, weights) = (
        preprocessing_in(file.spaces[LABEL]),
        find_backbone(backbone or file.backbone),
    )
    preset = PRESETS[preset_of(file, spec, weights) or "accurate"]
    recipe = preset.applied_to(RECIPES["default"]).changed(framing=preprocessing.framing)
    model = Model(folder, spec, preprocessing.size, recipe, precision=preset.precision)
    return model, model.backbone_from(weights)


def _merged(
    model: Model, known: KnownClass, stored: Statistics | None, lessons: list[PackedLesson]
) -> _Class:
    lessons = sorted(lessons, key=lambda each: each.key)
    labelled = [each for each in lessons if LABEL in each.summaries]
    rows = [row_of(each.summaries[LABEL], known.id) for each in labelled]
    clusters, places = with_lessons(
        stored, rows if model.recipe.rows.alignment_epochs is None else list(map(_aligned, rows))
    )
    waiting = {labelled[place].key for place in places}
    taken, heads = [each for each in lessons if each.key not in waiting], {}
    for head in sorted({head for each in taken for head in each.summaries} - {LABEL}):
        summaries = [each.summaries[head] for each in taken if head in each.summaries]
        if joined := head_named(head).join(summaries, model.backbone.sha256):
            heads[head] = joined
    known = replace(known, lessons=tuple(sorted([*known.lessons, *(each.key for each in taken)])))
    return _Class(known, clusters, sum(each.photos for each in taken if LABEL in each.summaries), heads)


def _heads(classes: list[_Class]) -> dict[str, dict[str, Arrays]]:
    return {each.known.name: each.heads for each in classes}


def _extended(model: Model, classes: list[_Class]) -> Model:
    by_id = {each.known.id: each.known for each in classes}
    tasks = tuple(
        replace(task, classes=tuple(by_id[known.id] for known in task.classes))
        for task in only(model.tasks, by_id)
    )
    return model.with_clusters(
        Statistics.join([each.clusters for each in classes]), None, tasks, _heads(classes)
    )


def _added(model: Model, classes: list[_Class], backbone: Backbone) -> Model:
    taken, clusters = (
        {task.name for task in model.tasks},
        Statistics.join([each.clusters for each in classes]),
    )
    name = next(name for number in itertools.count(1) if (name := f"taught-{number}") not in taken)
    return model.with_task(
        name, [each.known for each in classes], None, clusters, backbone, None, _heads(classes)
    )


def _aligned(row: Statistics) -> Statistics:
    """Add what TUNA's alignment reads, as far as a row tells it."""
    (directions,) = row.expert.directions.astype(np.float32)
    return replace(
        row, training={"covariances": (directions.T @ directions)[None], "head": unit(row.expert.means)}
    )
