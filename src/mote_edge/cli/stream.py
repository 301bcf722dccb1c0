"""`mote-edge stream`."""

from __future__ import annotations

import logging
import re
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack, closing, suppress
from datetime import time as time_of_day
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mote_edge.cli.find_options import add_finding, counting_from, finding_setup
from mote_edge.cli.options import SWITCH, add_bundle, add_runtime, add_trust, number, whole_number
from mote_edge.cli.output_options import add_outputs, outputs_from
from mote_edge.cli.recipe_flags import add_preset
from mote_edge.cli.settings_file import own_words, typed_flags
from mote_edge.cli.site_settings import FILE, SiteSettings
from mote_edge.cli.source_options import add_sources, sources_from

if TYPE_CHECKING:
    from mote_edge.outputs import OutputSettings
    from mote_edge.service import Plan

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser, *, serving: bool = False) -> None:
    """With `serving`, it is `mote-edge serve`, which has other defaults."""
    _add_service(parser)
    parser.add_argument("--max-frames", type=whole_number(1, 10**12), metavar="N", help="stop after N frames")
    add_sources(parser)
    _add_decisions(parser)
    add_finding(parser, counting=True)
    _add_triggers(parser)
    add_outputs(parser, serving=serving)
    parser.set_defaults(run=partial(_run, parser), serving=serving, events_only=serving)


def _add_service(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="a TOML file of these flags; those typed here win. The page saves its set-up there "
        f"(default, for serve and with --teach: {FILE} in --state)",
    )
    add_bundle(parser)
    parser.add_argument(
        "--watch",
        **SWITCH,
        help="change to each intact bundle that arrives in --bundle, without stopping",
    )
    add_trust(parser)
    made = "of a bundle that --teach has to make"
    add_preset(parser, made)
    parser.add_argument("--backbone", metavar="NAME", help=f"{made}: a ViT's hub name, or a path")
    add_runtime(parser)


def _add_decisions(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("decisions").add_argument
    add(
        "--steady",
        type=number(0, 3600),
        default=0.3,
        metavar="SECONDS",
        help="how long a new answer must hold to be a label_changed event (default: %(default)g)",
    )
    add(
        "--skip-still",
        type=number(0, 255),
        nargs="?",
        const=8,
        metavar="LEVELS",
        help="keep the last answer while no part of the picture changes by more than this (%(const)g of 255)",
    )
    add("--no-skip-still", dest="skip_still", action="store_const", const=None, help="look at every frame")
    add(
        "--shift-end",
        type=_time_of_day,
        action="append",
        metavar="HH:MM",
        help="start the totals again at this local time, each day; repeat it for more shifts",
    )


def _time_of_day(text: str) -> time_of_day:
    with suppress(ValueError):
        if re.fullmatch(r"\d\d?(:\d\d){1,2}", text):
            return time_of_day.fromisoformat(text if text[2] == ":" else f"0{text}")
    raise ArgumentTypeError(f'"{text[:40]}" is not a time from 00:00 to 23:59')


def _add_triggers(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("triggers, through --http, --mqtt or --modbus").add_argument
    add("--trigger-only", **SWITCH, help="label a frame only when asked")
    add(
        "--trigger-timeout",
        type=number(0.01, 60),
        metavar="SECONDS",
        help="a trigger with no answer fails after this long (default: 2)",
    )
    add(
        "--trigger-delay",
        type=number(0, 60),
        metavar="SECONDS",
        help="wait this long after a trigger (default: 0)",
    )


def _run(parser: ArgumentParser, arguments: Namespace) -> None:
    site, words = None, own_words(parser, arguments)
    arguments.typed = set(typed_flags(parser, words))
    if arguments.config or arguments.serving or arguments.teach:
        site = site_settings(parser, words, arguments.config, arguments.state)
        if not arguments.config and site.path.exists():
            log.info("the settings in %s apply", site.path)
        arguments = site.arguments
    if arguments.home_assistant_remove:
        _remove_device(outputs_from(arguments))
        return
    plan = plan_from(arguments)

    from mote_edge.service import open_service

    # Ctrl-C and SIGTERM are how a stream is meant to end.
    with suppress(KeyboardInterrupt), ExitStack() as afterwards, open_service(plan, site) as service:
        if site:
            site.service = service
        stream, start = service.stream, time.monotonic()
        with suppress(KeyboardInterrupt):
            stream.run()
        seconds, dropped = time.monotonic() - start, sum(feed.dropped for feed in service.feeds.all)
        if stream.frames and (dropped or not arguments.json):
            afterwards.callback(_summarise, stream.frames, seconds, dropped)
        if not arguments.json and (totals := service.shared.totals.in_words()):
            afterwards.callback(print, *totals, sep="\n", file=sys.stderr)


def site_settings(
    parser: ArgumentParser,
    words: list[str],
    config: Path | None,
    state: Path | None = None,
    *,
    needed: bool = True,
) -> SiteSettings:
    from mote_edge.runtime.stream.record.database import DEFAULT_STATE

    path = config or (state or DEFAULT_STATE) / FILE
    return SiteSettings(parser, words, path, plan_from, named=needed and config is not None)


def plan_from(arguments: Namespace) -> Plan:
    optional = arguments.serving or arguments.teach
    sources = [] if optional and not arguments.source else sources_from(arguments)

    from mote_edge.runtime.stream.loop import StreamSettings
    from mote_edge.runtime.stream.triggers import TriggerSettings
    from mote_edge.runtime.stream.views import view_names
    from mote_edge.service import Plan

    counting, counting_in = counting_from(arguments, [name for each in view_names(sources) for name in each])
    stream = StreamSettings(
        arguments.steady,
        arguments.skip_still,
        arguments.max_frames,
        arguments.trigger_only,
        counting,
        counting_in,
        arguments.shift_end or (),
    )
    triggers = TriggerSettings(
        arguments.trigger_timeout or TriggerSettings.timeout, arguments.trigger_delay or 0
    )
    outputs = outputs_from(arguments)
    return Plan(
        sources,
        stream,
        triggers,
        finding_setup(arguments),
        outputs,
        **{name: getattr(arguments, name) for name in ("record", "watch", "trust", "preset", "backbone")},
        patient=arguments.teach and "source" not in arguments.typed,
    )


def _remove_device(wanted: OutputSettings) -> None:
    from mote_edge.runtime.integrations.broker import Broker
    from mote_edge.runtime.integrations.home_assistant import remove_device
    from mote_edge.runtime.stream.record.database import DEFAULT_STATE

    state = wanted.state or DEFAULT_STATE
    with closing(
        Broker(str(wanted.mqtt), wanted.mqtt_ca, wanted.mqtt_cert, state=state, visitor=True)
    ) as broker:
        remove_device(broker, wanted.home_assistant_prefix)
    print(f"Removed {broker.topic} from Home Assistant.", file=sys.stderr)


def _summarise(frames: int, seconds: float, dropped: int) -> None:
    left_out = f"; {dropped} more gave way to newer ones" if dropped else ""
    print(f"frames: {frames} in {seconds:.1f} s, {frames / seconds:.1f} a second{left_out}", file=sys.stderr)
