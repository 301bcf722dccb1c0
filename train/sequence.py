"""Learning a data set task after task, and measuring after each."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import Task, classes_of
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.heads.label.accuracy import Tally, best_classes
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.system.progress import progress
from mote_edge.train.data.checking import ClassPhotos
from mote_edge.train.report import NOT_SHARED
from mote_edge.train.trainer import Trainer

log = logging.getLogger(__name__)

RULE_TITLES = {"default": "default rule", "class-means": "class means", "mote": "MoTE alone"}


@dataclass(frozen=True)
class Step:
    """Where a sequence stands after one of its tasks."""

    task: Task
    classes: int
    test_photos: int
    accuracy: dict[str, float]
    """For each rule in `RULE_TITLES`, over all classes so far. Empty with no test photos."""


def learn_sequence(trainer: Trainer, tasks: Sequence[ClassPhotos], test: ClassPhotos) -> Iterator[Step]:
    """Add the tasks in turn. Each is committed before its step is given.

    A sequence that was stopped goes on from where it was, and ends with the model of an unbroken run.
    """
    if done := _already_learned(trainer.model, tasks):
        log.info("going on after %s: an earlier run learned that far", trainer.model.tasks[-1].name)
        tasks = tasks[done:]
    trainer.check({name: photos for task in tasks for name, photos in task.items()})
    trainer.frame({name: photos for task in tasks for name, photos in task.items()})
    recipe = trainer.model.recipe
    names = [known.name for known, _ in classes_of(trainer.model.tasks)] + [
        name for task in tasks for name in task
    ]
    if strangers := sorted(set(test) - set(names)):
        log.warning("test classes that are not learned, and left out: %s", ", ".join(strangers))
    experts = min(len(trainer.model.tasks) + len(tasks), recipe.adapters.max_experts or math.inf)
    test_passes = 1 if recipe.adapters.routed else 1 + experts + recipe.rule.method.universal * len(tasks) / 2
    work = sum(map(trainer.work, tasks, range(len(tasks))))
    work += test_passes * sum(len(test.get(name, [])) for name in names)
    with progress("training", work) as advance:
        for classes in tasks:
            task, model = trainer.add(classes, None, advance), trainer.model
            if len(model.tasks) == 1 and recipe.adapters.shared_epochs and not model.shared_adapter:
                log.warning("%s", NOT_SHARED)
            known = len(classes_of(model.tasks))
            photos = [photo for name in names[:known] for photo in test.get(name, [])]
            labels, accuracy = [label for label in range(known) for _ in test.get(names[label], [])], {}
            if photos:
                adapters = model.adapters(model.tasks, universal=recipe.rule.method.universal)
                accuracy = _accuracy(
                    model, trainer.extractor.features(photos, adapters, advance, photos), labels
                )
            yield Step(task, known, len(labels), accuracy)


def _already_learned(model: Model, tasks: Sequence[ClassPhotos]) -> int:
    """Count the first tasks of an unfinished sequence that are the model's last ones."""
    learned = [[known.name for known in task.classes] for task in model.tasks]
    wanted = [list(task) for task in tasks]
    return next((done for done in range(1, len(tasks)) if learned[-done:] == wanted[:done]), 0)


def _accuracy(model: Model, features: Features, labels: Sequence[int]) -> dict[str, float]:
    stats, own = model.class_statistics(model.tasks), model.recipe.rule
    rules = {"default": own, **{name: Rule(name) for name in ("class-means", "mote")}}
    return {
        title: Tally(zip(labels, best_classes(rule.scorer(stats), features)[0], strict=True)).accuracy
        for title, rule in rules.items()
    }
