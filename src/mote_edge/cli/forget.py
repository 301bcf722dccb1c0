"""`mote-edge forget`."""

from argparse import ArgumentParser, Namespace

from mote_edge.cli.options import add_bundle
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import some


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("classes", nargs="*", metavar="CLASS", help="as `info --bundle DIR` lists them")
    parser.add_argument("--other", action="store_true", help="forget all that `teach --other` was given")
    parser.add_argument("--undo", action="store_true", help="take back the last teach, forget or rename")
    add_bundle(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.device.combining import open_combined
    from mote_edge.runtime.device.editing import forget, undo
    from mote_edge.runtime.package.layer import OTHER

    if arguments.undo == bool(arguments.classes or arguments.other):
        raise MoteError("give either the classes to forget, or --undo. See `mote-edge forget --help`.")
    combined = open_combined(arguments.bundle)
    if arguments.undo:
        print(f"took back: {undo(combined)}")
        return
    if arguments.other and not combined.others:
        raise MoteError("no picture has been taught with --other, so there is none to forget.")
    names = [*arguments.classes, OTHER] if arguments.other else arguments.classes
    staying = forget(combined, names)
    forgotten = some(["other things" if name == OTHER else name for name in names])
    print(f"forgot {forgotten}; `mote-edge forget --undo` takes this back")
    if staying:
        print(
            f"{some(staying)}: only what was taught here is gone. Forget it again to hide the bundle's too."
        )
