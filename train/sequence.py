"""Learning a data set task after task, and measuring after each."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import Task, classes_of, with_experts
from mote_edge.runtime.classes.features import Features, some_images
from mote_edge.runtime.decisions.rules import Rule, Scorer
from mote_edge.runtime.media.folders import ClassFolders
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.types import Integers, Mask
from mote_edge.train.features import HeldOut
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
    recipe = trainer.model.recipe
    names = [known.name for known, _ in classes_of(trainer.model.tasks)] + [
        name for task in tasks for name in task
    ]
    if strangers := sorted(set(test) - set(names)):
        log.warning("test classes that are not learned, and left out: %s", ", ".join(strangers))
    experts = min(len(trainer.model.tasks) + len(tasks), recipe.max_experts or math.inf)
    test_passes = 1 if recipe.experts == "token" else 1 + experts + recipe.rule.universal * len(tasks) / 2
    work = sum(map(trainer.work, tasks, range(len(tasks))))
    work += test_passes * sum(len(test.get(name, [])) for name in names)
    with (
        closing(HeldOut(recipe, trainer.compute)) as held_out,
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
                branches = model.branches(model.tasks, trainer.backbone, universal=recipe.rule.universal)
                features = held_out.features(
                    trainer.backbone, branches, len(with_experts(model.tasks)), advance
                )
                accuracy = _accuracy(model, features, labels)
            yield Step(task, known, len(labels), accuracy)


def _already_learned(model: Model, tasks: Sequence[ClassFolders]) -> int:
    """Count the first tasks of an unfinished sequence that are the model's last ones."""
    learned = [[known.name for known in task.classes] for task in model.tasks]
    wanted = [list(task) for task in tasks]
    return next((done for done in range(1, len(tasks)) if learned[-done:] == wanted[:done]), 0)


def _accuracy(model: Model, features: Features, labels: Integers) -> dict[str, float]:
    knowledge, own = model.knowledge(model.tasks), model.recipe.rule
    rules = {"default": own, **{name: Rule(name) for name in ("class-means", "mote")}}
    return {
        title: float((answer_all(rule.scorer(knowledge), features)[0] == labels).mean())
        for title, rule in rules.items()
    }


def answer_all(score: Scorer, features: Features) -> tuple[Integers, Mask]:
    """Give the best class of any number of images, and the experts that were kept for each."""
    answers, kept = [], []
    for start in range(0, len(features.experts), _SCORED_AT_ONCE):
        verdict = score(some_images(features, slice(start, start + _SCORED_AT_ONCE)))
        answers.append(verdict.scores.argmax(axis=1))
        kept.append(verdict.kept)
    return np.concatenate(answers), np.concatenate(kept)
