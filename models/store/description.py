"""What a model knows, and how it came to."""

from dataclasses import dataclass

from mote_edge.models.store.editing import removed_names
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import Task


@dataclass(frozen=True)
class ClassInfo:
    id: int
    name: str
    photos: int
    looks: int
    """Its number of clusters."""
    background: bool
    former_names: tuple[str, ...]
    find: bool = False
    """Whether it was taught to be found."""


@dataclass(frozen=True)
class TaskInfo:
    name: str
    expert: bool
    classes: tuple[ClassInfo, ...]


@dataclass(frozen=True)
class ChangeInfo:
    action: str
    classes: tuple[str, ...]
    """By the names that they had then."""
    text: str


@dataclass(frozen=True)
class ModelInfo:
    """The fields of `mote-edge info --model --json`."""

    backbone: str
    size: int
    recipe: str
    bytes: int
    tasks: tuple[TaskInfo, ...]
    history: tuple[ChangeInfo, ...]
    """Oldest first. `undo` takes back the last."""
    removed: tuple[str, ...]
    """The classes that `purge` would erase."""
    shared_adapter: bool = False
    precision: str = "fp32"
    """The precision of an export that is given none."""


def describe(model: Model) -> ModelInfo:
    return ModelInfo(
        backbone=model.backbone.name,
        size=model.size,
        recipe=model.recipe.name,
        bytes=sum(entry["bytes"] for entry in model.files.values()),
        tasks=tuple(_describe_task(model, task) for task in model.tasks),
        history=tuple(ChangeInfo(each.action, tuple(each.names), str(each)) for each in model.history),
        removed=tuple(removed_names(model)),
        shared_adapter=model.shared_adapter is not None,
        precision=model.precision,
    )


def _describe_task(model: Model, task: Task) -> TaskInfo:
    clusters, classes = model.statistics([task]), []
    for known in task.classes:
        counts = clusters.counts[clusters.class_ids == known.id].tolist()
        rest = known.background, known.former_names, "find" in known.heads
        classes.append(ClassInfo(known.id, known.name, sum(counts), len(counts), *rest))
    return TaskInfo(task.name, task.adapter is not None, tuple(classes))
