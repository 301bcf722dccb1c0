"""`mote-edge export build`, `update`, `taught` and `engine`."""

from __future__ import annotations

import logging
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from mote_edge.cli.options import DEFAULT_BUNDLE, add_bundle, add_model, next_step, whole_number
from mote_edge.cli.recipe_flags import add_preset, add_rule
from mote_edge.runtime.package.precisions import PRECISIONS
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count, some

if TYPE_CHECKING:
    from mote_edge.runtime.encoder.backends.runner import UnavailableError
    from mote_edge.runtime.package.bundle import Bundle

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    build = commands.add_parser("build", help="write a model's bundle, and check it against the model")
    build.add_argument(
        "--tasks", type=whole_number(1, 10_000), metavar="N", help="the first N tasks (default: all)"
    )
    build.add_argument(
        "--precision",
        choices=PRECISIONS,
        help="auto is fp32 that a CPU runs in int8; fp16 is for GPUs (default: that of the model's preset)",
    )
    add_preset(build, "take this preset's precision; the model must have its size")
    add_rule(build)
    add_model(build)
    add_bundle(build)
    build.add_argument(
        "--backbone", metavar="PATH", help="the model's backbone, where it cannot be downloaded"
    )
    build.add_argument("--sign", type=Path, metavar="KEY", help="sign it with this private Ed25519 key (PEM)")
    build.set_defaults(run=_build)
    update = commands.add_parser("update", help="pack what differs between two bundles, for `install`")
    update.add_argument(
        "--from",
        dest="old",
        type=Path,
        metavar="OLD",
        help="the device's bundle, or just its manifest.json (default: pack the whole bundle)",
    )
    update.add_argument(
        "--to", type=Path, default=DEFAULT_BUNDLE, metavar="NEW", help="the new bundle (default: %(default)s)"
    )
    update.add_argument("--out", type=Path, required=True, metavar="FILE", help="the update to write")
    update.set_defaults(run=_update)
    taught = commands.add_parser(
        "taught", help="pack what a device was taught, for another or a model; no photos"
    )
    add_bundle(taught)
    taught.add_argument(
        "--class",
        dest="classes",
        action="append",
        default=[],
        metavar="NAME",
        help="only this class (repeatable)",
    )
    taught.add_argument("--out", type=Path, required=True, metavar="FILE", help="the file to write")
    taught.set_defaults(run=_taught)
    engine = commands.add_parser("engine", help="build and check a bundle's TensorRT engine, on the device")
    engine.add_argument("folder", type=Path, nargs="?", metavar="BUNDLE", help="the same as --bundle")
    engine.add_argument("--find", action="store_true", help="also build the two engines that find objects")
    add_bundle(engine)
    engine.set_defaults(run=_engine)


def _build(arguments: Namespace) -> None:
    from mote_edge.export.exporter import Exporter
    from mote_edge.models.store.model import Model
    from mote_edge.runtime.classes.catalogue import with_experts
    from mote_edge.runtime.encoder.backends.self_test import TOLERANCE

    model, precision = Model.open(arguments.model), arguments.precision
    if arguments.preset:
        model = model.with_preset(arguments.preset)
        precision = precision or model.precision
    asked = precision, arguments.sign, arguments.backbone, arguments.rule, arguments.gamma
    exported = Exporter(arguments.bundle, *asked, keep=False).export(model, arguments.tasks)
    bundle = exported.bundle
    classes = count(sum(len(task.classes) for task in bundle.tasks), "class")
    experts = count(len(with_experts(bundle.tasks)), f"{bundle.expert_kind} expert")
    size = f"{exported.bytes / 1e6:.1f} MB{', signed' if arguments.sign else ''}"
    print(f"wrote {bundle.folder}: {classes}, {experts}, {bundle.precision}, {size}, id {bundle.id}")
    allowed = f"where {TOLERANCE[bundle.precision]:.0%} is allowed"
    print(f"checked against PyTorch: features differ by at most {exported.error:.4%}, {allowed}")
    if bundle.precision == "int8":
        print("int8 is for CPUs, and needs no engine.")
    elif reason := _build_engines(bundle):
        print(f"no engine was built here, as {reason.cause}; a CPU needs none.")
        command = shlex.join(["mote-edge", "export", "engine", str(bundle.folder)])
        print(f"On an NVIDIA device, copy the bundle over and run: {command}")
    print(next_step("stream --source 0", "--bundle", bundle.folder))


def _update(arguments: Namespace) -> None:
    from mote_edge.runtime.device.sharing import pack_with_taught

    packed, taught = pack_with_taught(arguments.old, arguments.to, arguments.out)
    what = f"from bundle {packed.base.id} to" if packed.base else "all of bundle"
    signed = "signed" if "signature" in packed.bundle.manifest else "not signed"
    print(f"wrote {arguments.out}: {packed.bytes / 1e6:.2f} MB, {what} {packed.bundle.id}, {signed}")
    if taught.lessons:
        names = list(dict.fromkeys(each.name for each in taught.lessons))
        print(f"It has what was taught of {some(names)} too.")
    elif packed.base and packed.base.manifest == packed.bundle.manifest:
        print("The two bundles are the same, so it changes nothing.")
    weights = packed.bundle.manifest["backbone"]["file"]
    if (
        packed.base
        and packed.bytes > packed.bundle.manifest["files"][weights]["bytes"] / 2
        and weights not in packed.base.manifest["files"]
    ):
        print("It is large because the two bundles differ in their precision or backbone.")
    print(f"Next, on the device: {shlex.join(['mote-edge', 'install', arguments.out.name])} --bundle DIR")


def _taught(arguments: Namespace) -> None:
    from mote_edge.runtime.classes.examples import LABEL
    from mote_edge.runtime.device.device import Device
    from mote_edge.runtime.device.sharing import export_taught

    with Device(arguments.bundle) as device:
        lessons = export_taught(device, arguments.out, arguments.classes).lessons
    classes, photos = len({e.name for e in lessons}), sum(e.photos for e in lessons if LABEL in e.summaries)
    print(f"wrote {arguments.out}: the statistics of {count(photos, 'photo')} of {count(classes, 'class')}")
    print(f"Next, on another device: {shlex.join(['mote-edge', 'install', arguments.out.name])}")
    print(f"Or where the model is: {shlex.join(['mote-edge', 'train', 'merge', arguments.out.name])}")


def _engine(arguments: Namespace) -> None:
    from mote_edge.runtime.package.bundle import Bundle

    bundle = Bundle.open(arguments.folder or arguments.bundle)
    if reason := _build_engines(bundle, find=arguments.find):
        raise MoteError(f"cannot build an engine: {reason}")


def _build_engines(bundle: Bundle, *, find: bool = False) -> UnavailableError | None:
    """Build an engine for each pass, or give the reason why that is not for this machine."""
    from mote_edge.runtime.encoder.backends.choice import TENSORRT
    from mote_edge.runtime.encoder.backends.runner import RunnerOptions, UnavailableError
    from mote_edge.runtime.encoder.backends.tensorrt.engine import cache_engine
    from mote_edge.runtime.heads.find.head import object_passes

    try:
        TENSORRT.check(bundle)
    except UnavailableError as reason:
        return reason
    labelling = (bundle.for_pass(name) for name in ("small", "experts") if name in bundle.passes)
    for graph in (bundle, *labelling, *(object_passes(bundle).values() if find else ())):
        print(f"the engine passed its self-test: {cache_engine(graph, RunnerOptions())}")
    return None
