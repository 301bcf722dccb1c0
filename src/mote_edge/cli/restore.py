"""`mote-edge restore`."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mote_edge.cli.backup import add_config, saved_settings
from mote_edge.cli.options import add_bundle, add_trust
from mote_edge.runtime.system.wording import count


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from `mote-edge backup`")
    add_trust(parser)
    add_bundle(parser)
    add_config(parser, "where its settings go, if it has any")
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.device.backup import restore, settings_in
    from mote_edge.runtime.device.device import Device

    settings = settings_in(arguments.file)
    replaced = restore(arguments.file, arguments.bundle, arguments.trust)
    with Device(arguments.bundle) as device:
        classes = count(len(device.catalogue.classes), "class")
    print(f"{arguments.bundle} now holds bundle {device.bundle.id}: {classes}")
    if settings is not None:
        site = saved_settings(arguments.config, needed=False)
        notes = site.restore(settings)
        print(f"Its settings are in {site.path}.", *notes, sep="\n  ")
    if replaced:
        command = shlex.join(["mote-edge", "restore", str(replaced), "--bundle", str(arguments.bundle)])
        print(f"What it had been taught before comes back with: {command}")
