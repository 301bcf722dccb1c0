"""`mote-edge export build`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from mote_edge.cli.options import add_bundle, add_model, whole_number
from mote_edge.runtime.wording import count


def configure(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    build = commands.add_parser("build", help="write a model's bundle, and check it against the model")
    build.add_argument(
        "--tasks", type=whole_number(1, 10_000), metavar="N", help="the first N tasks (default: all)"
    )
    build.add_argument(
        "--precision",
        choices=("fp32", "fp16", "int8"),
        default="fp32",
        help="int8 is for CPUs and fp16 for GPUs (default: %(default)s)",
    )
    add_model(build)
    add_bundle(build)
    build.add_argument(
        "--backbone", metavar="PATH", help="the model's backbone, where it cannot be downloaded"
    )
    build.set_defaults(run=_build)


def _build(arguments: Namespace) -> None:
    from mote_edge.export.writer import export_bundle
    from mote_edge.models.folder import Model

    exported = export_bundle(
        Model.open(arguments.model),
        arguments.bundle,
        tasks=arguments.tasks,
        precision=arguments.precision,
        backbone=arguments.backbone,
    )
    bundle = exported.bundle
    classes = count(sum(len(task.classes) for task in bundle.tasks), "class")
    experts = count(len(bundle.tasks), f"{bundle.expert_kind} expert")
    size = f"{exported.bytes / 1e6:.1f} MB"
    print(f"wrote {bundle.folder}: {classes}, {experts}, {bundle.precision}, {size}, id {bundle.id}")
    print(f"checked against PyTorch: features differ by at most {exported.error:.4%}")
