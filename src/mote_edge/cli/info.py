"""`mote-edge info`."""

import json
import time
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from mote_edge.cli.options import DEFAULT_BUNDLE, DEFAULT_MODEL, add_json
from mote_edge.runtime.classes.examples import LABEL
from mote_edge.runtime.system.wording import count, some

_CHANGES_SHOWN = 10


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        type=Path,
        nargs="?",
        const=DEFAULT_MODEL,
        metavar="DIR",
        help="show a model's tasks, classes and history instead (DIR's default: %(const)s)",
    )
    parser.add_argument(
        "--bundle",
        type=Path,
        nargs="?",
        const=DEFAULT_BUNDLE,
        metavar="DIR",
        help="or a bundle's classes, with what was taught here",
    )
    add_json(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    (_show_model if arguments.model else _show_bundle if arguments.bundle else _show_machine)(arguments)


def _show_bundle(arguments: Namespace) -> None:
    from mote_edge.runtime.device.device import Device
    from mote_edge.runtime.device.listing import class_states

    with Device(arguments.bundle) as device:
        states, taught = class_states(device), device.catalogue.taught
    others = sum(lesson.photos(LABEL) for lesson in taught.others)
    backbone, size = device.bundle.manifest["backbone"]["name"], device.bundle.preprocessing.size
    if arguments.json:
        listed = {
            "backbone": backbone,
            "size": size,
            "classes": list(map(asdict, states)),
            "changes": [each._asdict() for each in taught.changes],
        }
        print(json.dumps({"bundle": device.bundle.id, "other_photos": others, **listed}))
        return
    print(f"{arguments.bundle}: bundle {device.bundle.id}, {count(len(states), 'class')}")
    print(f"{backbone} at {size} px")
    for each in states:
        notes = [f"{count(each.bundle_photos, 'photo')} in the bundle"] * bool(each.bundle_photos)
        notes += [f"{count(each.taught_photos, 'photo')} taught here"] * bool(each.taught_photos)
        notes += [f"{count(each.to_teach_again, 'photo')} to teach again"] * bool(each.to_teach_again)
        notes += ["background"] * each.background + [f"was {name}" for name in each.former_names]
        notes += ["for --find too"] * each.find + ["inspected"] * each.inspect
        print(f"{'' if each.id is None else each.id:>10}  {each.name}: {', '.join(notes)}")
    if others:
        print(f"{count(others, 'photo')} of other things")
    if taught.changes:
        print("\nrecent changes: `forget --undo` takes back the last, and `forget --change N` any")
    for change in taught.changes[-_CHANGES_SHOWN:]:
        print(
            f"{change.id:>10}  {time.strftime('%Y-%m-%d %H:%M', time.localtime(change.time))}  {change.text}"
        )


def _show_model(arguments: Namespace) -> None:
    from mote_edge.models.store.description import describe
    from mote_edge.models.store.model import Model

    model = describe(Model.open(arguments.model))
    if arguments.json:
        print(json.dumps(asdict(model)))
        return
    classes = count(sum(len(task.classes) for task in model.tasks), "class")
    print(f"{arguments.model}: {classes} in {count(len(model.tasks), 'task')}, {model.bytes / 1e6:.1f} MB")
    shared = f"{'with' if model.shared_adapter else 'without'} a shared adapter"
    print(
        f"{model.backbone} at {model.size} px, recipe {model.recipe}, {shared}, precision {model.precision}"
    )
    for task in model.tasks:
        print(f"\n{task.name} ({'with an expert' if task.expert else 'prototypes alone'})")
        for known in task.classes:
            notes = [count(known.photos, "photo") + f" in {known.looks} looks" * (known.looks > 1)]
            notes += ["background"] * known.background + [f"was {name}" for name in known.former_names]
            notes += ["for --find too"] * known.find
            print(f"{known.id:>6}  {known.name}: {', '.join(notes)}")
    if model.history:
        print("\nhistory, of which `train undo` takes back the last")
    for number, change in enumerate(model.history, 1):
        print(f"{number:>6}  {change.text}")
    if model.removed:
        print(f"\nremoved, and kept until `train purge`: {some(model.removed)}")


def _show_machine(arguments: Namespace) -> None:
    from mote_edge.machine import inspect_machine

    machine = inspect_machine()
    if arguments.json:
        print(json.dumps(asdict(machine)))
        return
    _line("machine", f"{machine.system}, {count(machine.cores, 'core')}, Python {machine.python}")
    if machine.jetson:
        _line("Jetson", machine.jetson)
    _line("versions", ", ".join(f"{name} {version}" for name, version in machine.versions.items()))
    _line("engine cache", machine.engine_cache)
    backends = {f"backend {name}": finding for name, finding in machine.backends.items()}
    for title, finding in {
        "GPU": machine.gpu,
        **backends,
        "training": machine.training,
        "OpenCV": machine.opencv,
    }.items():
        _line(title, f"{'yes' if finding.available else 'no'}: {finding.detail}")
        if finding.fix:
            _line("", finding.fix)
    if machine.video:
        _line(
            "video", ", ".join(f"{name} {'yes' if found else 'no'}" for name, found in machine.video.items())
        )


def _line(title: str, text: str) -> None:
    print(f"{title:<30}{text}")
