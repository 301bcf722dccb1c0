"""`mote-edge install`."""

import json
import logging
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from mote_edge.cli.options import add_bundle, add_json, add_trust
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", type=Path, nargs="*", metavar="FILE", help="updates in any order, or a whole bundle's folder"
    )
    parser.add_argument("--rollback", action="store_true", help="return to the previous bundle")
    add_trust(parser)
    add_bundle(parser)
    add_json(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.classes.catalogue import classes_of
    from mote_edge.runtime.package.install import install, rollback
    from mote_edge.runtime.package.layer import LAYER_FOLDER

    if arguments.rollback == bool(arguments.files):
        raise MoteError("give either the updates to install, or --rollback. See `mote-edge install --help`.")
    if arguments.rollback:
        done = rollback(arguments.bundle, arguments.trust)
    else:
        done = install(arguments.files, arguments.bundle, arguments.trust)
    bundle, classes = done.bundle, len(classes_of(done.bundle.tasks))
    if (arguments.bundle / LAYER_FOLDER).exists():
        _warn_of_taught_classes(arguments.bundle)
    if arguments.json:
        print(json.dumps({"bundle": bundle.id, "previous": done.previous, "classes": classes}))
    elif done.previous == bundle.id:
        print(f"{bundle.folder} holds bundle {bundle.id} already: {count(classes, 'class')}")
    else:
        before = f", in place of {done.previous}" if done.previous else ""
        print(f"{bundle.folder} now holds bundle {bundle.id}{before}: {count(classes, 'class')}")


def _warn_of_taught_classes(folder: Path) -> None:
    from mote_edge.runtime.device.combining import open_combined
    from mote_edge.runtime.device.redoing import teach_again_notice

    with suppress(MoteError):  # the bundle is installed all the same, and whoever runs it is told
        combined = open_combined(folder)
        pictured = {
            combined.present_name(batch.name)
            for batch in combined.lacking
            if batch.id in combined.layer.pictures
        }
        if names := [name for name in combined.to_teach_again if name not in pictured]:
            log.warning("%s", teach_again_notice(names))
