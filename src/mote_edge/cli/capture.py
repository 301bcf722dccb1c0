"""`mote-edge capture`."""

from __future__ import annotations

import math
import shlex
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from mote_edge.cli.options import number, whole_number
from mote_edge.cli.source_options import add_sources, sources_from
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count

if TYPE_CHECKING:
    from mote_edge.capture.choosing import Outcome, Plan
    from mote_edge.capture.saving import PhotoSaver

_MOST_PHOTOS = 20_000
_LIVE_COUNT, _LIVE_SECONDS, _LIVE_DELAY, _LIVE_INTERVAL = 40, 60, 2, 0.5
_HINTS = {
    "waiting": "get ready",
    "blurred": "blurred: move more slowly, or add light",
    "repeated": "seen already: turn it, or move it",
    "kept": "good",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="CLASS", help="what the photos show")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("mote-photos"),
        metavar="DIR",
        help="photos are added to DIR/CLASS (default: %(default)s)",
    )
    parser.add_argument(
        "--count", type=whole_number(1, _MOST_PHOTOS), metavar="N", help="stop after N new photos"
    )
    parser.add_argument(
        "--seconds",
        type=number(0.1, 604_800),
        metavar="N",
        help=f"stop after N seconds; with neither flag, a camera stops at {_LIVE_COUNT} photos "
        f"or {_LIVE_SECONDS} seconds, and a file at its end",
    )
    parser.add_argument(
        "--delay",
        type=number(0, 3600),
        metavar="SECONDS",
        help=f"wait before the first photo (default: {_LIVE_DELAY} for a camera, 0 for a file)",
    )
    parser.add_argument(
        "--interval",
        type=number(0, 3600),
        metavar="SECONDS",
        help=f"least time between photos (default: {_LIVE_INTERVAL} for a camera, 0 for a file)",
    )
    parser.add_argument(
        "--keep-blurred", action="store_true", help="for a soft lens, or a scene with no edges"
    )
    add_sources(parser, several=False)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.capture.choosing import capture
    from mote_edge.capture.saving import PhotoSaver
    from mote_edge.runtime.data.folders import class_folder
    from mote_edge.runtime.stream.sources.feeds import Feeds

    sources = sources_from(arguments, several=False)
    saver = PhotoSaver(class_folder(arguments.out, arguments.name))
    outcomes: Counter[Outcome] = Counter()
    # Ctrl-C and SIGTERM are a good way to end.
    with suppress(KeyboardInterrupt), closing(Feeds(sources)) as feeds:
        plan = _plan(arguments, feeds.live)
        layout = "{n} kept" + f" of {plan.count}" * (plan.count < _MOST_PHOTOS) + " in {elapsed}{postfix}"
        # Sized here, as a serial console reports no size, and tqdm then shows nothing.
        with tqdm(bar_format=layout, disable=None, leave=False, miniters=0, ncols=79, nrows=24) as line:
            for outcome in capture(feeds, saver, plan):
                outcomes[outcome] += 1
                line.set_postfix_str(_HINTS[outcome], refresh=False)
                line.update(saver.added - line.n)
    _report(saver, outcomes)


def _plan(arguments: Namespace, live: bool) -> Plan:
    from mote_edge.capture.choosing import Plan

    most, seconds = arguments.count, arguments.seconds
    if live and most is None and seconds is None:
        most, seconds = _LIVE_COUNT, _LIVE_SECONDS
    return Plan(
        count=most or _MOST_PHOTOS,
        seconds=seconds or math.inf,
        delay=_LIVE_DELAY * live if arguments.delay is None else arguments.delay,
        interval=_LIVE_INTERVAL * live if arguments.interval is None else arguments.interval,
        least_sharpness=0 if arguments.keep_blurred else Plan.least_sharpness,
    )


def _report(saver: PhotoSaver, outcomes: Counter[Outcome]) -> None:
    if not saver.added and not outcomes["repeated"]:
        raise MoteError(
            "no frame was sharp enough to keep. Check the focus and the light, or give --keep-blurred."
            if outcomes["blurred"]
            else "it ended before the first photo. Let it run for longer, or lower --delay."
        )
    print(f"kept {count(saver.added, 'new photo')}; {saver.folder} now has {saver.found + saver.added:,}")
    left_out = {"blurred frame": outcomes["blurred"], "repeated view": outcomes["repeated"]}
    if reasons := [count(times, noun) for noun, times in left_out.items() if times]:
        print(f"left out {' and '.join(reasons)}")
    print(f"Next: capture another class, or mote-edge train add {shlex.quote(str(saver.folder.parent))}")
