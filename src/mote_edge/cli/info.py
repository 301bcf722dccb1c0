"""`mote-edge info`."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from mote_edge.cli.options import DEFAULT_MODEL, add_json
from mote_edge.runtime.system.wording import count, some


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        type=Path,
        nargs="?",
        const=DEFAULT_MODEL,
        metavar="DIR",
        help="show a model's tasks, classes and history instead (DIR's default: %(const)s)",
    )
    add_json(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    (_show_machine if arguments.model is None else _show_model)(arguments)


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
        f"{model.backbone} at {model.size} px, recipe {model.recipe}, {shared}, exported in {model.precision}"
    )
    for task in model.tasks:
        print(f"\n{task.name} ({'with an expert' if task.expert else 'prototypes alone'})")
        for known in task.classes:
            notes = [count(known.photos, "photo") + f" in {known.looks} looks" * (known.looks > 1)]
            notes += ["background"] * known.background + [f"was {name}" for name in known.former_names]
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
