"""The flags for finding, counting and inspecting objects."""

from __future__ import annotations

import re
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from mote_edge.cli.options import SWITCH, setup_from, whole_number
from mote_edge.runtime.system.errors import MoteError

if TYPE_CHECKING:
    from mote_edge.runtime.device.pipeline import Setup
    from mote_edge.runtime.stream.counting import Counting

_TILES = whole_number(1, 8)


def add_teaching_to_find(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--find",
        action=BooleanOptionalAction,
        help="learn to find the things too, guessing boxes if need be (default: if the photos have boxes)",
    )
    parser.add_argument(
        "--tiles",
        type=_TILES,
        default=1,
        metavar="N",
        help="find small things in N tiles along the long side; inspect in N across the short one",
    )


def add_finding(parser: ArgumentParser, *, counting: bool = False) -> None:
    add = parser.add_argument_group("objects").add_argument
    add("--find", **SWITCH, help="give each thing a box and a label" + ", and count them" * counting)
    add(
        "--tiles",
        type=_TILES,
        metavar="N",
        help="search N tiles along the long side too (default: as taught)",
    )
    add("--inspect", **SWITCH, help="check each part against its product's good ones, and pass or reject it")
    if counting:
        add(
            "--line",
            action="append",
            metavar="[VIEW=]X0,Y0,X1,Y1[,WAY]",
            help="count what crosses this line, in shares of the frame; by default, what leaves. With left, "
            "right, up or down, only what goes that way. Repeat it for each source or region, by its name",
        )
        add("--item-pictures", **SWITCH, help="put each item's best picture in its event")


def finding_setup(arguments: Namespace) -> Setup:
    """Read the flags of `add_runtime` and `add_finding`."""
    for flag in ("tiles", "line", "item-pictures"):
        if getattr(arguments, flag.replace("-", "_"), None) and not arguments.find:
            raise MoteError(f"--{flag} does nothing without --find. Give that too, or leave it out.")
    setup = setup_from(arguments)
    return replace(
        setup,
        choices=replace(setup.choices, tiles=arguments.tiles),
        find=arguments.find,
        inspect=arguments.inspect,
    )


def counting_from(arguments: Namespace, views: Sequence[str]) -> tuple[Counting | None, dict[str, Counting]]:
    """Give how things are counted, and how in each of the `views` that has a line of its own."""
    if not arguments.find:
        return None, {}
    from mote_edge.runtime.stream.counting import Counting
    from mote_edge.runtime.stream.tracking.items import Line

    by_view = {"": Counting(None, arguments.item_pictures)}
    for text in arguments.line or ():
        view, _, text = (each.strip() for each in text.rpartition("="))
        ends, way, *_ = *re.split(r"[\s,]+(left|right|up|down)$", text), None
        line = Line.parse(str(ends))
        if way not in (None, *(ways := (line.direction(1), line.direction(-1)))):
            raise MoteError(f"things cross the line {ends} going {' or '.join(ways)}, and not {way}.")
        if view and views and view not in views:
            raise MoteError(f'--line names "{view[:40]}", which is not among {", ".join(views)}.')
        by_view[view] = Counting(line, arguments.item_pictures, way)
    return by_view.pop(""), by_view
