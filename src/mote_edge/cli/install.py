"""`mote-edge install`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mote_edge.cli.options import add_bundle, add_json, add_trust
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count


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
    from mote_edge.runtime.store.install import install, rollback

    if arguments.rollback == bool(arguments.files):
        raise MoteError("give either the updates to install, or --rollback. See `mote-edge install --help`.")
    if arguments.rollback:
        done = rollback(arguments.bundle, arguments.trust)
    else:
        done = install(arguments.files, arguments.bundle, arguments.trust)
    bundle, classes = done.bundle, len(classes_of(done.bundle.tasks))
    if arguments.json:
        print(json.dumps({"bundle": bundle.id, "previous": done.previous, "classes": classes}))
    elif done.previous == bundle.id:
        print(f"{bundle.folder} holds bundle {bundle.id} already: {count(classes, 'class')}")
    else:
        before = f", in place of {done.previous}" if done.previous else ""
        print(f"{bundle.folder} now holds bundle {bundle.id}{before}: {count(classes, 'class')}")
