"""`mote-edge info`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from mote_edge.cli.options import add_json
from mote_edge.runtime.wording import count


def configure(parser: ArgumentParser) -> None:
    add_json(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.machine import inspect_machine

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
