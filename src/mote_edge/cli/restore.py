"""`mote-edge restore`."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mote_edge.cli.options import add_bundle, add_trust
from mote_edge.runtime.system.wording import count


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from `mote-edge backup`")
    add_trust(parser)
    add_bundle(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.device.backup import restore
    from mote_edge.runtime.device.device import Device

    replaced = restore(arguments.file, arguments.bundle, arguments.trust)
    with Device(arguments.bundle) as device:
        classes = count(len(device.catalogue.classes), "class")
    print(f"{arguments.bundle} now holds bundle {device.bundle.id}: {classes}")
    if replaced:
        command = shlex.join(["mote-edge", "restore", str(replaced), "--bundle", str(arguments.bundle)])
        print(f"What it had been taught before comes back with: {command}")
