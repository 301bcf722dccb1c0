"""Measuring a bundle on labelled photos."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from mote_edge.runtime.errors import MoteError
from mote_edge.runtime.folders import PhotoReader, find_classes
from mote_edge.runtime.pipeline import Pipeline
from mote_edge.runtime.progress import progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassResult:
    images: int
    accuracy: float


@dataclass(frozen=True)
class Evaluation:
    images: int
    accuracy: float
    """Of the best class, before any rejection."""
    task_accuracy: float
    """How often the best class is in the true class's task."""
    unknown_rate: float
    per_class: dict[str, ClassResult]
    not_learned: list[str]
    """Class folders that the bundle does not know. Their photos count for nothing above."""
    skipped: int


def evaluate(pipeline: Pipeline, folder: Path) -> Evaluation:
    """Classify `folder/<class>/*`, matching classes by name."""
    found = find_classes(folder)
    task_of = {known.name: task.id for known, task in pipeline.classes}
    classes = {name: paths for name, paths in found.items() if name in task_of}
    if not classes:
        raise MoteError(
            f"the bundle has learned none of the classes in {folder}, such as {next(iter(found))}. "
            f"Name the folders as its classes are named, such as {next(iter(task_of))}."
        )
    reader = PhotoReader()
    images: Counter[str] = Counter()
    right: Counter[str] = Counter()
    right_task = unknown = 0
    with progress("evaluating", sum(map(len, classes.values()))) as advance:
        for name, paths in classes.items():
            for _, picture in reader.read(paths):
                prediction = pipeline.classify(picture)
                best = prediction.top[0].label
                images[name] += 1
                right[name] += best == name
                right_task += task_of[best] == task_of[name]
                unknown += prediction.state == "unknown"
                advance(1)
    reader.report()
    total = images.total()
    if not total:
        raise MoteError(
            f"{folder} has no readable photo of a learned class. Put photos in its class folders."
        )
    if empty := [name for name in classes if name not in images]:
        log.warning("no readable photo of %s", ", ".join(empty))
    return Evaluation(
        images=total,
        accuracy=right.total() / total,
        task_accuracy=right_task / total,
        unknown_rate=unknown / total,
        per_class={name: ClassResult(count, right[name] / count) for name, count in images.items()},
        not_learned=[name for name in found if name not in classes],
        skipped=reader.skipped,
    )
