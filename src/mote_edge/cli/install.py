"""`mote-edge install`."""

from __future__ import annotations

import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from mote_edge.cli.options import add_bundle, add_json, add_trust
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count, some

if TYPE_CHECKING:
    from mote_edge.runtime.package.bundle import Bundle

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        type=Path,
        nargs="*",
        metavar="FILE",
        help="updates in any order, a bundle's folder, or taught files",
    )
    parser.add_argument("--rollback", action="store_true", help="return to the previous bundle")
    add_trust(parser)
    add_bundle(parser)
    add_json(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.device.sharing import Arrived
    from mote_edge.runtime.package.install import rollback
    from mote_edge.updates import install_files

    if arguments.rollback == bool(arguments.files):
        raise MoteError("give either the updates to install, or --rollback. See `mote-edge install --help`.")
    if arguments.rollback:
        back = rollback(arguments.bundle, arguments.trust)
        done = Arrived(back.bundle, back.previous, [])
    else:
        done = install_files(arguments.files, arguments.bundle, arguments.trust)
    bundle, classes = done.bundle, _classes_now(arguments.bundle, done.bundle)
    if arguments.json:
        print(json.dumps({"bundle": bundle.id, "previous": done.previous, "classes": classes}))
        return
    if done.classes:
        print(f"added what was taught of {some(done.classes)}; `mote-edge forget --undo` takes this back")
    if done.previous == bundle.id:
        already = "" if done.classes else " already"
        print(f"{bundle.folder} holds bundle {bundle.id}{already}: {count(classes, 'class')}")
    else:
        before = f", in place of {done.previous}" if done.previous else ""
        print(f"{bundle.folder} now holds bundle {bundle.id}{before}: {count(classes, 'class')}")


def _classes_now(folder: Path, bundle: Bundle) -> int:
    """Count the taught classes too, and name those that the new bundle cannot use."""
    from mote_edge.runtime.classes.catalogue import classes_of
    from mote_edge.runtime.device.device import Device
    from mote_edge.runtime.device.listing import teach_again_notice, to_teach_again

    try:
        with Device(bundle, folder=folder) as device:
            if names := to_teach_again(device):
                log.warning("%s", teach_again_notice(names))
            return len(device.catalogue.classes)
    except MoteError as error:  # the bundle is installed all the same
        log.warning("%s", error)
        return len(classes_of(bundle.tasks))
