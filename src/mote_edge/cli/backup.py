"""`mote-edge backup`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mote_edge.cli.options import add_bundle
from mote_edge.runtime.system.wording import count


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the file to write")
    add_bundle(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.device.backup import backup
    from mote_edge.runtime.device.device import Device

    with Device(arguments.bundle) as device:
        backup(device, arguments.out)
    size, classes = arguments.out.stat().st_size / 1e6, count(len(device.catalogue.classes), "class")
    pictures = ", with the pictures that it was taught" * device.catalogue.taught.keeps_pictures
    print(f"wrote {arguments.out}: {size:.1f} MB, bundle {device.bundle.id} and {classes}{pictures}")
