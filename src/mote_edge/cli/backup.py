"""`mote-edge backup`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mote_edge.cli import stream
from mote_edge.cli.options import Parser, add_bundle
from mote_edge.cli.site_settings import FILE, SiteSettings
from mote_edge.runtime.system.wording import count


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the file to write")
    add_bundle(parser)
    add_config(parser, "the settings to put in it, without their passwords")
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.device.backup import backup
    from mote_edge.runtime.device.device import Device

    site = saved_settings(arguments.config)
    settings = site.for_backup() if site.path.exists() else None
    with Device(arguments.bundle) as device:
        backup(device, arguments.out, settings)
    size, classes = arguments.out.stat().st_size / 1e6, count(len(device.catalogue.classes), "class")
    pictures = ", with the pictures that it was taught" * device.catalogue.taught.keeps_pictures
    print(f"wrote {arguments.out}: {size:.1f} MB, bundle {device.bundle.id} and {classes}{pictures}")
    if settings is not None:
        print(f"It has the settings of {site.path} too, but none of their passwords.")


def add_config(parser: ArgumentParser, use: str) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help=f"{use} (default: mote-state/{FILE})")


def saved_settings(path: Path | None, *, needed: bool = True) -> SiteSettings:
    """Open a settings file as `serve` would."""
    stream.configure(parser := Parser(prog="mote-edge serve"), serving=True)
    return stream.site_settings(parser, [], path, needed=needed)
