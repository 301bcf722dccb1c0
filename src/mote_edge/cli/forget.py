"""`mote-edge forget`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mote_edge.cli.options import add_bundle, whole_number
from mote_edge.runtime.classes.examples import OTHER, in_words
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import some


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("classes", nargs="*", metavar="CLASS", help="as `info --bundle DIR` lists them")
    add("--photo", type=Path, nargs="+", action="extend", metavar="FILE", help="take back these photos alone")
    add("--other", action="store_true", help="forget all that `teach --other` was given")
    add("--undo", action="store_true", help="take back the last teach, forget, rename or install of classes")
    add(
        "--change",
        type=whole_number(1, 2**62),
        metavar="N",
        help="undo this one instead, as `info --bundle` lists them",
    )
    add_bundle(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.data.teaching_photos import hashes_in
    from mote_edge.runtime.device import editing
    from mote_edge.runtime.device.device import Device

    names = [*arguments.classes, *[OTHER] * arguments.other]
    undoing = arguments.undo or arguments.change is not None
    if [undoing, bool(names), bool(arguments.photo)].count(True) != 1:
        raise MoteError(
            "give either the classes to forget, --photo, or --undo. See `mote-edge forget --help`."
        )
    with Device(arguments.bundle) as device:
        if undoing:
            print(f"took back: {editing.undo(device, arguments.change)}")
            return
        staying = editing.forget(device, names) if names else []
        what = some(list(map(in_words, names))) or editing.forget_photos(device, hashes_in(arguments.photo))
    print(f"forgot {what}; `mote-edge forget --undo` takes this back")
    if staying:
        print(
            f"{some(staying)}: only what was taught here is gone. Forget it again to hide the bundle's too."
        )
