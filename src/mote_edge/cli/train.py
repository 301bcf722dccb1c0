"""`mote-edge train`: the commands that learn from photos."""

from __future__ import annotations

import logging
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from mote_edge.cli.change_options import add_change, add_moved_backbone, then_export
from mote_edge.cli.find_options import add_teaching_to_find
from mote_edge.cli.options import add_model, next_step, whole_number
from mote_edge.cli.recipe_flags import (
    RECIPE_NAMES,
    add_compute,
    add_preset,
    add_training,
    recipe_changes,
    under_torchrun,
)
from mote_edge.cli.train_edits import add_edits
from mote_edge.runtime.system.progress import say

if TYPE_CHECKING:
    from mote_edge.models.store.model import Model
    from mote_edge.train.trainer import TrainOptions

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    add = commands.add_parser("add", help="learn one task from class folders")
    add.add_argument(
        "images",
        type=Path,
        metavar="IMAGES",
        help="class folders, photos with boxes, or an export: a zip, splits, a table of labels",
    )
    add.add_argument("--task", metavar="NAME", help="the task's name (default: task-1, task-2 and so on)")
    add.add_argument(
        "--background",
        action="append",
        default=[],
        metavar="NAME",
        help="this class folder shows nothing to label, such as the empty belt (repeatable)",
    )
    add_change(add)
    add.set_defaults(run=under_torchrun(then_export(_add)))
    sequence = commands.add_parser("sequence", help="cut a data set into tasks, and learn them in turn")
    sequence.add_argument(
        "dataset",
        type=Path,
        metavar="DATASET",
        help="a folder or zip with train/, and perhaps test/ or valid/",
    )
    sequence.add_argument(
        "--tasks",
        type=whole_number(1, 10_000),
        default=10,
        metavar="N",
        help="how many tasks (default: %(default)s)",
    )
    add_model(sequence)
    sequence.set_defaults(run=under_torchrun(_sequence))
    extend = commands.add_parser("extend", help="give known classes more photos, such as of a new packaging")
    extend.add_argument(
        "images", type=Path, metavar="IMAGES", help="a folder with a folder for each such class"
    )
    add_change(extend)
    add_moved_backbone(extend)
    add_compute(extend)
    extend.set_defaults(run=under_torchrun(then_export(_extend)))
    add_edits(commands.add_parser)
    for command in (add, extend):
        add_teaching_to_find(command)
    for command in (add, sequence):
        command.add_argument("--recipe", choices=RECIPE_NAMES, help="ours (default), or a paper's own")
        command.add_argument(
            "--max-experts",
            type=whole_number(0, 10_000),
            metavar="N",
            help="later tasks get prototypes alone",
        )
        add_preset(
            command, "set the backbone, the size and the precision of exports; other flags win over it"
        )
        add_training(command)
    for command in (add, sequence, extend):
        command.add_argument(
            "--seed",
            type=whole_number(0, 2**32 - 1),
            default=1993,
            metavar="N",
            help="sets all chance, and a sequence's class order (default: %(default)s)",
        )


def _options(arguments: Namespace) -> TrainOptions:
    from mote_edge.train.trainer import TrainOptions

    return TrainOptions(
        backbone=arguments.backbone,
        size=arguments.size,
        seed=arguments.seed,
        device=arguments.device,
        micro_batch=arguments.micro_batch,
        recipe=arguments.recipe,
        preset=arguments.preset,
        changes={"max_experts": arguments.max_experts, **recipe_changes(arguments)},
    )


def _add(arguments: Namespace) -> Model:
    from mote_edge.train.changes import add_task

    options = replace(_options(arguments), find=arguments.find, tiles=arguments.tiles)
    model, report = add_task(arguments.model, arguments.images, options, arguments.task, arguments.background)
    say(str(report))
    return model


def _extend(arguments: Namespace) -> Model:
    from mote_edge.train.changes import extend_classes
    from mote_edge.train.trainer import TrainOptions

    options = TrainOptions(
        arguments.backbone,
        seed=arguments.seed,
        device=arguments.device,
        micro_batch=arguments.micro_batch,
        find=arguments.find,
        tiles=arguments.tiles,
    )
    model, report = extend_classes(arguments.model, arguments.images, options)
    say(str(report))
    return model


def _sequence(arguments: Namespace) -> None:
    from mote_edge.train.data.datasets import cut_into_tasks, read_dataset
    from mote_edge.train.sequence import RULE_TITLES, learn_sequence
    from mote_edge.train.trainer import training

    train, test = read_dataset(arguments.dataset)
    tasks = cut_into_tasks(train, arguments.tasks, arguments.seed)
    if not test:
        log.info("%s is not there, so accuracy is not measured", arguments.dataset / "test")
    measured = []
    with training(arguments.model, _options(arguments)) as trainer:
        for index, step in enumerate(learn_sequence(trainer, tasks, test)):
            if index == 0:
                say(_row("task", "classes", "test photos", *RULE_TITLES.values()))
            cells = [f"{step.accuracy[rule]:.2%}" if step.accuracy else "-" for rule in RULE_TITLES]
            say(_row(step.task.name, step.classes, step.test_photos, *cells))
            measured += [step.accuracy] if step.accuracy else []
    if measured:
        say(
            _row(
                "average", "", "", *(f"{fmean(each[rule] for each in measured):.2%}" for rule in RULE_TITLES)
            )
        )
    say(f"saved in {arguments.model}")
    say(next_step("export build", "--model", arguments.model))


def _row(first: str, *cells: object) -> str:
    return f"{first:<9}" + "".join(f"{cell!s:>14}" for cell in cells)
