"""What a change from photos did: accuracy on the photos held out, and the classes likely to be confused."""

import numpy as np

from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import classes_of, ids_of
from mote_edge.runtime.classes.clusters import clusters_of
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.heads.label.accuracy import Tally, best_classes
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.confusions import likely_confusions
from mote_edge.runtime.heads.label.report import Report
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.wording import count, some
from mote_edge.train.data.held_out import FEWEST_TO_TELL, ONE_IN
from mote_edge.train.fit.shared_adapter import LEAST_CLASSES, LEAST_PHOTOS
from mote_edge.train.trainer import Learned, Trainer

_MOST_LINES = 10
_TOO_FEW = (
    f"too few to tell. That takes about {ONE_IN * FEWEST_TO_TELL} different photos in all, "
    "or a second video or `capture` run of each class."
)
_SHARED = "as the first task, it also trained the shared adapter, which all later tasks build on"
NOT_SHARED = (
    "this first task is too small to train the shared adapter, and no later task can: the model will stay "
    f"less accurate. For one, start a --model with a task of at least {LEAST_CLASSES} classes with "
    f"{LEAST_PHOTOS} photos each, and no --epochs 0."
)
_NONE_CLOSE = "the stored statistics point to no confusion, but can miss one: `mote-edge eval` measures it"


def make_report(trainer: Trainer, before: Model, learned: Learned) -> Report:
    """Measure the change that took the trainer's model from `before` to where it is."""
    model = trainer.model
    change, clusters = model.history[-1], model.statistics(model.tasks)
    photos = {name: len(paths) for name, paths in learned.classes.items()}
    given, names = count(sum(photos.values()), "photo"), some(list(photos))
    if change.action == "add":
        lines = [f"learned {change.tasks[0].name} from {given}: {names}"]
        if not before.tasks and model.recipe.adapters.shared_epochs:
            lines.append(_SHARED if model.shared_adapter else NOT_SHARED)
        if learned.expert:
            lines.append(f"{change.tasks[0].name} {learned.expert}")
    else:
        lines = [f"extended {names} with {given}"]

    accuracy, per_class = None, {}
    if unmeasured := _why_unmeasured(model, learned):
        lines.append(f"accuracy on held-out photos: {unmeasured}")
    else:
        others = clusters_of(clusters, sorted(set(ids_of(model.tasks)) - set(ids_of(change.tasks))))
        states = [ClassStatistics.of(model.tasks, Statistics.join([others, learned.spared]))]
        states += [before.class_statistics(before.tasks)] if change.action == "extend" else []
        tally, *earlier = _tallies(trainer, learned, states)
        accuracy, totals = tally.accuracy, tally.images
        per_class = {name: result.accuracy for name, result in tally.per_class.items()}
        was = "".join(f" ({each.accuracy:.1%} before)" for each in earlier)
        lines.append(f"accuracy on {count(sum(totals.values()), 'held-out photo')}: {accuracy:.1%}{was}")
        weak = sorted((name for name in totals if per_class[name] < 1), key=per_class.__getitem__)
        if tallies := [f"{name} {tally.right[name]} of {totals[name]}" for name in weak]:
            lines.append(f"  weakest: {some(tallies, 5)}")
        if skipped := [name for name in photos if name not in totals]:
            lines.append(f"  too few to tell for {some(skipped)}")

    changed, old = ids_of(change.tasks), ids_of(before.tasks)
    confusions = likely_confusions(ClassStatistics.of(model.tasks, clusters), changed, old)
    pairs = [f"{name} may be confused with {' or '.join(near)}" for name, near in confusions.items()]
    lines += pairs[:_MOST_LINES]
    if more := list(confusions)[_MOST_LINES:]:
        lines.append(f"so may {some(more)}, with others")
    if not pairs and old and len(ids_of(model.tasks)) > 1:
        lines.append(_NONE_CLOSE)
    return Report(photos, accuracy, per_class, confusions, tuple(lines))


def nothing_new(names: list[str]) -> Report:
    line = f"nothing changed: the model has learned all of these photos of {some(names)} before"
    return Report(dict.fromkeys(names, 0), None, {}, {}, (line,))


def _why_unmeasured(model: Model, learned: Learned) -> str | None:
    if not model.recipe.sampling.held_out:
        return "none, as this model's recipe trains on every photo. Measure with `mote-edge eval`."
    if len(classes_of(model.tasks)) == 1:
        return "nothing to tell apart yet, as the model has one class."
    return None if learned.held_out else _TOO_FEW


def _tallies(trainer: Trainer, learned: Learned, states: list[ClassStatistics]) -> list[Tally[str]]:
    """Count the held-out photos that are right under each of the class statistics."""
    model, rule = trainer.model, trainer.model.recipe.rule
    truths = [name for name, photos in learned.held_out.items() for _ in photos]
    photos = [photo for each in learned.held_out.values() for photo in each]
    experts = model.adapters(model.tasks, universal=rule.method.universal)
    with progress("measuring", len(photos) * trainer.extractor.passes(len(model.tasks))) as advance:
        features = trainer.extractor.features(photos, experts, advance)
    answers = (np.array(state.labels)[best_classes(rule.scorer(state), features)[0]] for state in states)
    return [Tally(zip(truths, each, strict=True)) for each in answers]
