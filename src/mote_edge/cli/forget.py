"""`mote-edge forget`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mote_edge.cli.options import add_bundle, whole_number
from mote_edge.runtime.classes.examples import OTHER, in_words
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count, some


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
    add = parser.add_argument_group("feedback").add_argument
    add("--feedback", action="store_true", help="take back all the feedback that these flags choose")
    add("--day", metavar="DAY", help="today, yesterday, or a date such as 2026-03-31")
    add("--since", metavar="TIME", help='such as "2026-03-31 14:00", or 8h for so long ago')
    add("--till", metavar="NAME", help="as `history --summary` lists them")
    add("--state", type=Path, metavar="DIR", help="the folder of the record (default: mote-state)")
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.data.teaching_photos import hashes_in
    from mote_edge.runtime.device import editing
    from mote_edge.runtime.device.device import Device

    names = [*arguments.classes, *[OTHER] * arguments.other]
    undoing = arguments.undo or arguments.change is not None
    if [undoing, bool(names), bool(arguments.photo), arguments.feedback].count(True) != 1:
        raise MoteError(
            "give either the classes to forget, --photo, --feedback or --undo. See `mote-edge forget --help`."
        )
    chosen = {
        name: text for name in ("day", "since", "till") if (text := getattr(arguments, name)) is not None
    }
    if arguments.feedback:
        _forget_feedback(arguments, chosen)
        return
    if chosen or arguments.state:
        raise MoteError(f"--{next(iter(chosen), 'state')} does nothing without --feedback.")
    with Device(arguments.bundle) as device:
        if undoing:
            print(f"took back: {editing.undo(device, arguments.change)}")
            return
        if files := [
            name for name in arguments.classes if not device.catalogue.get(name) and Path(name).is_file()
        ]:
            raise MoteError(f"{files[0]} is a file, and not a class. To take a photo back, give --photo.")
        staying = editing.forget(device, names) if names else []
        what = some(list(map(in_words, names))) or editing.forget_photos(device, hashes_in(arguments.photo))
    print(f"forgot {what}; `mote-edge forget --undo` takes this back")
    if staying:
        print(
            f"{some(staying)}: only what was taught here is gone. Forget it again to hide the bundle's too."
        )


def _forget_feedback(arguments: Namespace, given: dict[str, str]) -> None:
    from mote_edge.runtime.device.device import Device
    from mote_edge.runtime.device.feedback import Learner
    from mote_edge.runtime.stream.record import database
    from mote_edge.runtime.stream.record.queries import Query, feedback_to_take_back

    chosen, what = feedback_to_take_back(given)
    state = arguments.state or database.DEFAULT_STATE
    with Device(arguments.bundle) as device:
        if arguments.state or (state / database.FILE).exists():
            with database.opened(state) as connection, database.transaction(connection, "IMMEDIATE"):
                answers = Query(connection, chosen).withdraw_feedback()
            noted = f"took that of {count(answers, 'answer')} off the record"
        else:
            noted = f"there is no record in {state} to take it off"
        examples = Learner(lambda: device.store).take_back(device, chosen.holds, what)
    print(f"forgot {count(examples, 'example')} from {what}; {noted}")
