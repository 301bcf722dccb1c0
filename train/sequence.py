"""Learning a data set task after task, and measuring after each."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from mote_edge.models.folder import Model
from mote_edge.runtime.arrays import Integers
from mote_edge.runtime.bundle.catalogue import Task, classes_of, expert_of_class
from mote_edge.runtime.decisions.features import Features
from mote_edge.runtime.folders import ClassFolders
from mote_edge.runtime.progress import progress
from mote_edge.train.held_out import HeldOut
from mote_edge.train.trainer import Trainer

log = logging.getLogger(__name__)

RULE_TITLES = {"default": "default rule", "class-means": "class means", "mote": "MoTE alone"}
_SCORED_AT_ONCE = 256


@dataclass(frozen=True)
class Step:
    """Where a sequence stands after one of its tasks."""

    task: Task
    classes: int
    test_photos: int
    accuracy: dict[str, float]
    """For each rule in `RULE_TITLES`, over all classes so far. Empty with no test photos."""


def learn_sequence(trainer: Trainer, tasks: Sequence[ClassFolders], test: ClassFolders) -> Iterator[Step]:
    """Add the tasks in turn. Each is committed before its step is given.

    A sequence that was stopped goes on from where it was, and ends with the model of an unbroken run.
    """
    if done := _already_learned(trainer.model, tasks):
        log.info("going on after %s: an earlier run learned that far", trainer.model.tasks[-1].name)
        tasks = tasks[done:]
    trainer.check({name: photos for task in tasks for name, photos in task.items()})
    kind = trainer.model.recipe.experts
    names = [known.name for known, _ in classes_of(trainer.model.tasks)] + [
        name for task in tasks for name in task
    ]
    if strangers := sorted(set(test) - set(names)):
        log.warning("test classes that are not learned, and left out: %s", ", ".join(strangers))
    test_passes = 1 if kind == "token" else 1 + len(trainer.model.tasks) + len(tasks)
    work = sum(map(trainer.work, tasks)) + test_passes * sum(len(test.get(name, [])) for name in names)
    with (
        closing(HeldOut(trainer.backbone, kind, trainer.compute)) as held_out,
        progress("training", work) as advance,
    ):
        seen = 0
        for classes in tasks:
            task = trainer.add(classes, None, advance)
            model = trainer.model
            known = len(classes_of(model.tasks))
            for label in range(seen, known):
                held_out.add(test.get(names[label], []), label)
            seen, labels, accuracy = known, held_out.labels, {}
            if len(labels):
                accuracy = _accuracy(model, held_out.features(model.adapters(model.tasks), advance), labels)
            yield Step(task, known, len(labels), accuracy)


def _already_learned(model: Model, tasks: Sequence[ClassFolders]) -> int:
    """Count the first tasks of an unfinished sequence that are the model's last ones."""
    learned = [[known.name for known in task.classes] for task in model.tasks]
    wanted = [list(task) for task in tasks]
    return next((done for done in range(1, len(tasks)) if learned[-done:] == wanted[:done]), 0)


def _accuracy(model: Model, features: Features, labels: Integers) -> dict[str, float]:
    statistics, owner, own = model.statistics(model.tasks), expert_of_class(model.tasks), model.recipe.rule
    rules = {"default": own, **{name: replace(own, name=name) for name in ("class-means", "mote")}}
    chunks = [
        Features(*(part[start : start + _SCORED_AT_ONCE] for part in features))
        for start in range(0, len(labels), _SCORED_AT_ONCE)
    ]
    accuracy = {}
    for title, rule in rules.items():
        score = rule.scorer(statistics, owner)
        answers = np.concatenate([score(chunk).argmax(axis=1) for chunk in chunks])
        accuracy[title] = float((answers == labels).mean())
    return accuracy
