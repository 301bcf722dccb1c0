"""Changes that need no photos. Each commits, and gives the model's new state."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mote_edge.models.store.history import Change
from mote_edge.models.store.model import MODEL, Model
from mote_edge.runtime.classes.catalogue import (
    Tasks,
    classes_of,
    did_you_mean,
    ids_of,
    only,
    overlay,
    without,
)
from mote_edge.runtime.classes.clusters import clusters_of
from mote_edge.runtime.classes.row_files import classes_by_file
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.data.names import clean_name
from mote_edge.runtime.package.staging import Staging, writing
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import some

_LONGEST_NAME = 255  # bytes, as a folder's


@contextmanager
def editing(folder: Path) -> Iterator[Model]:
    """Open a model as its only writer."""
    if not folder.is_dir():
        Model.open(folder)  # says that there is none, before `writing` makes folders
    with writing(folder):
        yield Model.open(folder)


def classes_named(model: Model, names: Sequence[str], advice: str = "") -> Tasks:
    """Give the model's tasks, cut down to the classes that a user named."""
    ids = {known.name: known.id for known, _ in classes_of(model.tasks)}
    names = list(map(clean_name, names))
    if strangers := [name for name in names if name not in ids]:
        if renamed := renamings(model, strangers):
            raise MoteError(f"the model in {model.folder} has renamed {renamed}. Use the present name.")
        if any(task.name == strangers[0] for task in model.tasks):
            hint = f'"{strangers[0]}" is a task.'
        else:
            hint = _did_you_mean(strangers[0], list(ids))
        quoted = some([f'"{name}"' for name in strangers], 5)
        raise MoteError(f"the model in {model.folder} has no class {quoted}. {hint} {advice}".strip())
    return only(model.tasks, [ids[name] for name in names])


def renamings(model: Model, names: Collection[str]) -> str:
    """Say what the classes that once had these names are called now, if there are any."""
    classes = [known for known, _ in classes_of(model.tasks)]
    pairs = [(name, known.name) for known in classes for name in known.former_names if name in names]
    return some([f'"{old}" to "{new}"' for old, new in pairs], 5) if pairs else ""


def remove(model: Model, classes: Sequence[str] = (), task: str | None = None) -> Model:
    """Take away some classes, or one whole task. Their files stay, for `undo`, until `purge`."""
    if bool(classes) == (task is not None):
        raise MoteError("name either the classes to remove, or one task with --task.")
    if task is None:
        gone = classes_named(model, classes, "To remove a whole task, give --task.")
    elif not (gone := tuple(each for each in model.tasks if each.name == clean_name(task))):
        hint = _did_you_mean(task, [each.name for each in model.tasks])
        raise MoteError(f'the model in {model.folder} has no task "{task}". {hint}')
    return _save(model.after(Change("remove", gone), without(model.tasks, ids_of(gone))))


def rename(model: Model, old: str, new: str) -> Model:
    """Give a class another name. It keeps its id, and remembers the old name for devices' class lists."""
    (before,), new = classes_named(model, [old]), clean_name(new)
    if not new.strip() or new.startswith(".") or "/" in new or len(new.encode()) > _LONGEST_NAME:
        raise MoteError(
            f'"{new}" cannot name a class, as it cannot name a folder of photos. Give a name of 1 to '
            f'{_LONGEST_NAME} bytes, with no "/" in it and no "." at its start.'
        )
    if any(known.name == new for known, _ in classes_of(model.tasks)):
        raise MoteError(f'the model in {model.folder} already has a class "{new}". Give another name.')
    (known,) = before.classes
    former = tuple(name for name in (*known.former_names, known.name) if name != new)
    renamed = replace(before, classes=(replace(known, name=new, former_names=former),))
    return _save(model.after(Change("rename", (before,), new), overlay(model.tasks, (renamed,))))


def undo(model: Model) -> Model:
    """Take back the last change. Ids that it gave out are not used again."""
    if not model.history:
        raise MoteError(f"the model in {model.folder} has no change to undo.")
    return _save(replace(model, tasks=model.history[-1].undone(model.tasks), history=model.history[:-1]))


def purge(model: Model) -> Model:
    """Erase the removed classes from every file and from the history. Other changes can still be undone."""
    living = ids_of(model.tasks)
    cut = (change.only(living) for change in model.history)
    model = replace(model, history=tuple(change for change in cut if change.tasks))
    with Staging(model.folder, MODEL) as staging:
        rewritten = {}
        for file, class_ids in classes_by_file(model.remembered).items():
            stored = Statistics.from_arrays(model.arrays(file))
            if set(stored.class_ids.tolist()) != set(class_ids):
                kept = clusters_of(stored, sorted(set(class_ids)))
                rewritten[file] = staging.add_arrays("statistics", kept.to_arrays())

        def moved(tasks: Tasks) -> Tasks:
            return tuple(
                replace(task, statistics=tuple(rewritten.get(file, file) for file in task.statistics))
                for task in tasks
            )

        history = tuple(replace(change, tasks=moved(change.tasks)) for change in model.history)
        return replace(model, tasks=moved(model.tasks), history=history).commit(staging)


def removed_names(model: Model) -> list[str]:
    """List the classes that `undo` can still bring back, and `purge` would erase."""
    return [name for change in model.history if change.action == "remove" for name in change.names]


def _save(model: Model) -> Model:
    with Staging(model.folder, MODEL) as staging:
        return model.commit(staging)


def _did_you_mean(name: str, known: Sequence[str]) -> str:
    return did_you_mean(name, known) or "`mote-edge info --model DIR` lists them."
