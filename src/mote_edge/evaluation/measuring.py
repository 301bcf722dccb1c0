"""Measuring bundles on labelled photos."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.catalogue import KnownClass, columns_by_name
from mote_edge.runtime.data.folders import ClassFolders, PhotoReader, find_classes
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.heads.label.accuracy import ClassResult, Tally
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.types import Floats, Mask, Picture
from mote_edge.runtime.system.wording import some

log = logging.getLogger(__name__)

_BINS = 15


class Answer(NamedTuple):
    """What a bundle made of one photo. Classes have the names that this bundle gives them."""

    truth: str
    best: str
    """Any background class is as good as another, so that is then the truth."""
    confidence: float
    unknown: bool
    empty: bool = False
    """Whether the best class is background."""

    @property
    def right(self) -> bool:
        return self.best == self.truth


@dataclass
class FolderAnswers:
    """One bundle's answers on a folder."""

    answers: list[Answer] = field(default_factory=list)
    not_learned: list[str] = field(default_factory=list)
    out_of_range: list[str] = field(default_factory=list)
    untaught: list[Answer] = field(default_factory=list)
    """On the photos of the folders that are not learned."""
    unreadable: list[Path] = field(default_factory=list)
    earlier: list[Answer] = field(default_factory=list)
    """Another bundle's answers on the classes that both know. Only `truth` and `right` compare."""


@dataclass(frozen=True)
class Evaluation:
    images: int
    accuracy: float
    """Of the best class, before any rejection."""
    task_accuracy: float
    """How often the best class is in the true class's task."""
    threshold: float
    unknown_rate: float
    answered_accuracy: float | None
    """On the photos that were not unknown, if there were any."""
    ece: float
    """The expected calibration error of the best class's confidence."""
    per_class: dict[str, ClassResult]
    not_learned: list[str]
    """Class folders that the bundle does not know. Their photos count for nothing above."""
    out_of_range: list[str]
    """Nor do those of the classes that `--only` and `--except` leave out."""
    skipped: int
    untaught_images: int
    untaught_rejected: float | None
    """The share of the photos of `not_learned` that got no label."""
    untaught_auroc: float | None
    """The chance that a taught photo has more confidence than one of those."""


def classify_folder(
    pipeline: Pipeline,
    folder: Path,
    earlier: Pipeline | None = None,
    on_answer: Callable[[Answer, Path, Picture], None] | None = None,
) -> FolderAnswers:
    """Classify `folder/<class>/*`, matching classes by name, a former one included."""
    result, known = FolderAnswers(), [each for each, _ in pipeline.classes]
    classes, untaught = _sort_folders(pipeline, folder, result)
    before = counterparts(known, earlier) if earlier else {}
    if earlier and not before.keys() & {each.name for each, _ in classes}:
        raise MoteError(
            f"{earlier.bundle.folder} and {pipeline.bundle.folder} have none of the classes in {folder} in "
            "common. Give --against an earlier bundle of the same model."
        )
    reader = PhotoReader(videos=True)
    photos = [(each.name, path, result.answers) for each, paths in classes for path in paths]
    photos += [(name, path, result.untaught) for name, paths in untaught.items() for path in paths]
    with progress("evaluating", len(photos)) as advance:
        for name, path, answers in photos:
            for _, picture in reader.read([path]):
                answers.append(_answer(pipeline, name, picture))
                if on_answer:
                    on_answer(answers[-1], path, picture)
                if earlier and name in before:
                    old = _answer(earlier, before[name], picture)
                    result.earlier.append(old._replace(truth=name, best=name if old.right else ""))
            result.unreadable += [path] * (reader.skipped - len(result.unreadable))
            advance(1)
    reader.report()
    if not result.answers:
        raise MoteError(
            f"{folder} has no readable photo of a learned class. Put photos in its class folders."
        )
    if empty := {each.name for each, _ in classes} - {answer.truth for answer in result.answers}:
        log.warning("no readable photo of %s", ", ".join(sorted(empty)))
    return result


def counterparts(classes: Sequence[KnownClass], earlier: Pipeline) -> dict[str, str]:
    """Give the names under which another bundle knows these classes, by their present names."""
    theirs = [known for known, _ in earlier.classes]
    by_id = {known.id: known for known in theirs}
    found = {known.name: known.name for known in theirs}
    for known in classes:  # two models may use one id for different classes, so a name must agree too
        if (old := by_id.get(known.id)) and {old.name, *old.former_names} & {known.name, *known.former_names}:
            found[known.name] = old.name
    return {known.name: found[known.name] for known in classes if known.name in found}


def summarise(pipeline: Pipeline, answered: FolderAnswers) -> Evaluation:
    answers, task_of = answered.answers, {known.name: task.id for known, task in pipeline.classes}
    right = np.array([answer.right for answer in answers])
    unknown = np.array([answer.unknown for answer in answers])
    untaught = answered.untaught
    strangers = [0 if each.empty else each.confidence for each in untaught]
    return Evaluation(
        images=len(answers),
        accuracy=tally(answers).accuracy,
        task_accuracy=Tally((task_of[answer.truth], task_of[answer.best]) for answer in answers).accuracy,
        threshold=pipeline.decider.threshold,
        unknown_rate=float(unknown.mean()),
        answered_accuracy=None if unknown.all() else tally(compress(answers, ~unknown)).accuracy,
        ece=calibration_error(np.array([answer.confidence for answer in answers]), right),
        per_class=tally(answers).per_class,
        not_learned=answered.not_learned,
        out_of_range=answered.out_of_range,
        skipped=len(answered.unreadable),
        untaught_images=len(untaught),
        untaught_rejected=float(np.mean([each.unknown or each.empty for each in untaught]))
        if untaught
        else None,
        untaught_auroc=auroc([each.confidence for each in answers], strangers) if untaught else None,
    )


def tally(answers: Iterable[Answer]) -> Tally[str]:
    return Tally((answer.truth, answer.best) for answer in answers)


def calibration_error(confidences: Floats, right: Mask) -> float:
    """The mean gap between confidence and accuracy, over photos sorted into 15 equal spans of confidence."""
    bins = np.minimum((confidences * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(right))


def auroc(higher: Sequence[float] | Floats, lower: Sequence[float] | Floats) -> float:
    """Give the chance that one of the first is above one of the second. A tie counts half."""
    below = [np.searchsorted(np.sort(lower), higher, side) for side in ("left", "right")]
    return float(np.mean(below) / len(lower))


def _sort_folders(
    pipeline: Pipeline, folder: Path, result: FolderAnswers
) -> tuple[list[tuple[KnownClass, list[Path]]], ClassFolders]:
    """Pair class folders with their classes, give those that have none, and note what is left out."""
    found, known = find_classes(folder, "test"), [each for each, _ in pipeline.classes]
    if not known:
        raise MoteError(f"the bundle in {pipeline.bundle.folder} has no classes. Teach it some first.")
    columns, classes = columns_by_name(known), []
    for name, paths in found.items():
        if name not in columns:
            result.not_learned.append(name)
        elif not pipeline.decider.in_range[columns[name]]:
            result.out_of_range.append(name)
        else:
            classes.append((known[columns[name]], paths))
    if result.out_of_range and not classes:
        raise MoteError(
            f"--only and --except leave out all that {folder} has photos of: {some(result.out_of_range, 5)}. "
            "Change the lists, or give another folder."
        )
    if not classes:
        raise MoteError(
            f"the bundle has learned none of the classes in {folder}, such as {next(iter(found))}. "
            f"Name the folders as its classes are named, such as {known[0].name}."
        )
    return classes, {name: found[name] for name in result.not_learned}


def _answer(pipeline: Pipeline, truth: str, picture: Picture) -> Answer:
    prediction, classes = pipeline.classify(picture), pipeline.named
    best, unknown = prediction.top[0].label, prediction.state == "unknown"
    empty = classes[best].background
    same = empty and truth in classes and classes[truth].background
    return Answer(truth, truth if same else best, prediction.confidence, unknown, empty)
