"""The flags and the last words of every command that changes a model."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from mote_edge.cli.options import add_model, next_step
from mote_edge.runtime.package.precisions import PRECISIONS
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import say
from mote_edge.runtime.system.wording import count

if TYPE_CHECKING:
    from mote_edge.models.store.model import Model


def add_change(parser: ArgumentParser) -> None:
    add_model(parser)
    group = parser.add_argument_group("exporting in the same command")
    group.add_argument("--export", type=Path, metavar="BUNDLE", help="then write the model's bundle here")
    group.add_argument(
        "--precision",
        choices=PRECISIONS,
        help="default: that of the bundle there, of the preset, or fp32",
    )
    group.add_argument("--sign", type=Path, metavar="KEY", help="sign it with this private Ed25519 key (PEM)")


def add_moved_backbone(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--backbone", metavar="PATH", help="the model's backbone, where it cannot be downloaded"
    )


def then_export(change: Callable[[Namespace], Model]) -> Callable[[Namespace], None]:
    """Follow a change with what the model now holds, and with `--export`."""

    def run(arguments: Namespace) -> None:
        exporter = None
        if arguments.export is not None:
            from mote_edge.export.exporter import Exporter

            if arguments.export.resolve() == arguments.model.resolve():
                raise MoteError("--export names the model's own folder. Give the bundle another.")
            exporter = Exporter(arguments.export, arguments.precision, arguments.sign, arguments.backbone)
        elif arguments.precision or arguments.sign:
            raise MoteError("--precision and --sign are for a bundle. Give --export BUNDLE too.")
        model = change(arguments)
        known = count(sum(len(task.classes) for task in model.tasks), "class")
        say(f"{arguments.model} now has {known} in {count(len(model.tasks), 'task')}")
        if exporter is None:
            say(next_step("export build" if model.tasks else "train add IMAGES", "--model", arguments.model))
            return
        try:
            exported = exporter.export(model)
        except (MoteError, OSError) as error:
            raise MoteError(
                f"the change is saved, but {arguments.export} was not exported: {error} "
                "Export it later with `mote-edge export build`."
            ) from error
        bundle, signed = exported.bundle, ", signed" if arguments.sign else ""
        kind = f"{bundle.precision}, rule {bundle.rule.name}, {exported.bytes / 1e6:.1f} MB{signed}"
        say(f"wrote {bundle.folder}: {kind}, id {bundle.id}")

    return run
