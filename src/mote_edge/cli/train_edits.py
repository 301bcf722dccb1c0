"""`mote-edge train remove`, `rename`, `merge`, `undo` and `purge`, which need no photos."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from mote_edge.cli.change_options import add_change, add_moved_backbone, then_export
from mote_edge.runtime.system.progress import say
from mote_edge.runtime.system.wording import count, some

if TYPE_CHECKING:
    from mote_edge.models.store.model import Model


def add_edits(add_command: Callable[..., ArgumentParser]) -> None:
    remove = add_command("remove", help="take away classes, or a task")
    remove.add_argument("classes", nargs="*", metavar="CLASS")
    remove.add_argument("--task", metavar="NAME", help="all classes of this task")
    rename = add_command("rename", help="rename a class, which keeps its id")
    rename.add_argument("old", metavar="OLD")
    rename.add_argument("new", metavar="NEW")
    merge = add_command("merge", help="fold in what devices were taught")
    merge.add_argument("files", type=Path, nargs="+", metavar="FILE", help="from `export taught`")
    undo = add_command("undo", help="take back the last change; again for the one before")
    purge = add_command("purge", help="erase removed classes for good")
    for command, change in (
        (remove, _remove),
        (rename, _rename),
        (merge, _merge),
        (undo, _undo),
        (purge, _purge),
    ):
        add_change(command)
        add_moved_backbone(command)
        command.set_defaults(run=then_export(change))


def _remove(arguments: Namespace) -> Model:
    from mote_edge.models.store.editing import editing, remove

    with editing(arguments.model) as before:
        model = remove(before, arguments.classes, arguments.task)
    say(f"removed {some(model.history[-1].names)}")
    left = {task.id for task in model.tasks}
    for task in before.tasks:
        if task.id not in left:
            say(f"{task.name} went with its last class{', and so did its expert' if task.adapter else ''}")
    if model.shared_adapter and before.tasks[0].id not in left:
        say("the shared adapter stays, as all classes rest on it; the model's first photos trained it")
    say("`mote-edge train undo` takes this back, until `mote-edge train purge`")
    return model


def _rename(arguments: Namespace) -> Model:
    from mote_edge.models.store.editing import editing, rename

    with editing(arguments.model) as before:
        model = rename(before, arguments.old, arguments.new)
    (known,) = model.history[-1].tasks[0].classes
    say(f"renamed {known.name} to {model.history[-1].new_name}, which keeps class id {known.id}")
    return model


def _merge(arguments: Namespace) -> Model:
    from mote_edge.merging import merge_taught

    merged = merge_taught(arguments.model, arguments.files, arguments.backbone)
    for verb, photos in (("extended", merged.extended), ("added", merged.added)):
        if photos:
            say(f"{verb} {some(list(photos))} with {count(sum(photos.values()), 'photo')}")
    if merged.repeated:
        say(f"left out {count(merged.repeated, 'photo')} that had been merged already")
    if merged.waiting:
        say(f"left out {count(merged.waiting, 'correction')} unlike their class; five would make a look")
    return merged.model


def _undo(arguments: Namespace) -> Model:
    from mote_edge.models.store.editing import editing, undo

    with editing(arguments.model) as before:
        model = undo(before)
    say(f"took back: {before.history[-1]}")
    say(
        f"one more undo would take back: {model.history[-1]}"
        if model.history
        else "no earlier change is left"
    )
    return model


def _purge(arguments: Namespace) -> Model:
    from mote_edge.models.store.editing import editing, purge, removed_names

    with editing(arguments.model) as before:
        model = purge(before)
    if names := removed_names(before):
        say(f"erased {some(names)} for good; bundles exported before the removal still hold their own copy")
    else:
        say("no removed class was left to erase")
    return model
