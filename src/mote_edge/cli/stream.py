"""`mote-edge stream`."""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mote_edge.cli.find_options import add_finding, counting_from, finding_setup
from mote_edge.cli.options import SWITCH, add_bundle, add_runtime, add_trust, number, whole_number
from mote_edge.cli.output_options import add_outputs, outputs_from
from mote_edge.cli.recipe_flags import add_preset
from mote_edge.cli.settings_file import apply_settings
from mote_edge.cli.source_options import add_sources, sources_from
from mote_edge.runtime.system.errors import MoteError

if TYPE_CHECKING:
    from mote_edge.outputs import OutputSettings
    from mote_edge.runtime.stream.loop import StreamSettings
    from mote_edge.runtime.stream.sources.settings import SourceSettings
    from mote_edge.runtime.stream.triggers import TriggerSettings


def configure(parser: ArgumentParser) -> None:
    add_service(parser)
    parser.add_argument("--max-frames", type=whole_number(1, 10**12), metavar="N", help="stop after N frames")
    add_sources(parser)
    _add_decisions(parser)
    add_finding(parser, counting=True)
    _add_triggers(parser)
    add_outputs(parser, camera=True)
    parser.set_defaults(run=partial(_run, parser))


def add_service(parser: ArgumentParser) -> None:
    """The flags that `serve` has too."""
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="a TOML file of these flags; those typed here win"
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


def _add_triggers(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("triggers, through --http, --mqtt or --modbus").add_argument
    add("--trigger-only", **SWITCH, help="label a frame only when asked")
    add(
        "--trigger-timeout",
        type=number(0.01, 60),
        metavar="SECONDS",
        help="fail after this long (default: 2)",
    )
    add("--trigger-delay", type=number(0, 60), metavar="SECONDS", help="first wait this long (default: 0)")


def _run(parser: ArgumentParser, arguments: Namespace) -> None:
    if arguments.config:
        apply_settings(arguments.config, parser, arguments)
    if arguments.home_assistant_remove:
        _remove_device(outputs_from(arguments))
        return
    sources = sources_from(arguments)

    from mote_edge.runtime.stream.loop import StreamSettings
    from mote_edge.runtime.stream.triggers import TriggerSettings

    settings = StreamSettings(
        arguments.steady,
        arguments.skip_still,
        arguments.max_frames,
        arguments.trigger_only,
        counting_from(arguments),
    )
    triggers = TriggerSettings(
        arguments.trigger_timeout or TriggerSettings.timeout, arguments.trigger_delay or 0
    )
    run_service(arguments, sources, outputs_from(arguments), settings, triggers)


def run_service(
    arguments: Namespace,
    sources: Sequence[SourceSettings],
    wanted: OutputSettings,
    settings: StreamSettings,
    triggers: TriggerSettings,
) -> None:
    from mote_edge.outputs import open_outputs
    from mote_edge.runtime.device.watching import Watcher
    from mote_edge.runtime.stream.loop import Stream
    from mote_edge.runtime.stream.record.database import DEFAULT_STATE
    from mote_edge.runtime.stream.shared import Shared
    from mote_edge.runtime.stream.sources.feeds import Feeds

    setup = finding_setup(arguments)
    # Ctrl-C and SIGTERM are how a stream is meant to end.
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        feeds = stack.enter_context(closing(Feeds(sources)))
        if settings.trigger_only and not all(feed.source.live for feed in feeds.all):
            raise MoteError("--trigger-only is for cameras: a file would be over before anyone asked.")
        if arguments.record is None:
            wanted = replace(wanted, record=feeds.live or not sources)
        if wanted.record and settings.counting:  # totals that a restart would lose are worse than an error
            wanted = replace(wanted, state=wanted.state or DEFAULT_STATE)
        shared = Shared(feeds.all, triggers)
        if wanted.teach and not arguments.trust:  # which would refuse a bundle that was made here
            from mote_edge.first_bundle import ensure_bundle

            ensure_bundle(arguments.bundle, arguments.preset, arguments.backbone)
        with open_outputs(wanted, feeds, shared) as outputs:
            # Last, as an engine can take minutes.
            serving = Watcher(
                arguments.bundle, setup, watch=arguments.watch, trust=arguments.trust, follow_store=True
            )
            stack.callback(serving.close)
            stream, start = Stream(feeds, serving, outputs, settings, shared), time.monotonic()
            with suppress(KeyboardInterrupt):
                stream.run()
            seconds, dropped = time.monotonic() - start, sum(feed.dropped for feed in feeds.all)
            if stream.frames and (dropped or not arguments.json):
                stack.callback(_summarise, stream.frames, seconds, dropped)
            if not arguments.json and (totals := shared.totals.in_words()):
                stack.callback(print, *totals, sep="\n", file=sys.stderr)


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
