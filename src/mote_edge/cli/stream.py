"""`mote-edge stream`."""

import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing, suppress
from dataclasses import fields
from functools import partial
from pathlib import Path

from mote_edge.cli.options import SWITCH, add_bundle, add_runtime, add_trust, number, setup_from, whole_number
from mote_edge.cli.settings_file import apply_settings
from mote_edge.cli.source_options import add_sources, sources_from


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="a TOML file of these flags; those typed here win"
    )
    parser.add_argument("--max-frames", type=whole_number(1, 10**12), metavar="N", help="stop after N frames")
    add_bundle(parser)
    parser.add_argument(
        "--watch",
        **SWITCH,
        help="change to each intact bundle that arrives in --bundle, without stopping",
    )
    add_trust(parser)
    add_runtime(parser)
    add_sources(parser)
    _add_decisions(parser)
    _add_outputs(parser)
    parser.set_defaults(run=partial(_run, parser))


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


def _add_outputs(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("outputs").add_argument
    add("--events-only", **SWITCH, help="write events, and no record for each frame")
    add("--jsonl", type=Path, metavar="FILE", help="add JSON Lines to a file")
    add("--csv", type=Path, metavar="FILE", help="add rows to a CSV file")
    add("--video", type=Path, metavar="FILE", help="write a video with the labels drawn on it")
    add("--window", **SWITCH, help="show a window for each source; q stops")
    add(
        "--http",
        type=_address,
        metavar="[HOST:]PORT",
        help="serve a live page, /current, /healthz and /metrics; on 127.0.0.1 unless HOST is given",
    )
    add("--mqtt", metavar="URL", help="publish to mqtt://HOST[:PORT][/TOPIC], or mqtts:// for TLS")
    add("--mqtt-ca", type=Path, metavar="FILE", help="the authority that signed the broker's certificate")
    add("--mqtt-cert", type=Path, metavar="FILE", help="this device's certificate and key")
    add("--save-unknown", type=Path, metavar="DIR", help="keep distinct frames whose state is unknown")
    add(
        "--save-quota",
        type=number(0.01, 10**6),
        default=500,
        metavar="MB",
        help="past this, the oldest of them gives way (default: %(default)g)",
    )


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    return host.strip("[]") or "127.0.0.1", whole_number(0, 65535)(port)


def _run(parser: ArgumentParser, arguments: Namespace) -> None:
    if arguments.config:
        apply_settings(arguments.config, parser, arguments)
    sources = sources_from(arguments)

    from mote_edge.runtime.serving.watching import Watcher
    from mote_edge.runtime.stream.loop import Stream, StreamSettings
    from mote_edge.runtime.stream.outputs.opening import OutputSettings, open_outputs
    from mote_edge.runtime.stream.sources.feeds import Feeds

    setup = setup_from(arguments)
    wanted = OutputSettings(**{each.name: getattr(arguments, each.name) for each in fields(OutputSettings)})
    settings = StreamSettings(arguments.steady, arguments.skip_still, arguments.max_frames)
    # Ctrl-C and SIGTERM are how a stream is meant to end.
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        feeds = stack.enter_context(closing(Feeds(sources)))
        with open_outputs(wanted, feeds) as outputs:
            # Last, as an engine can take minutes.
            serving = Watcher(arguments.bundle, setup, watch=arguments.watch, trust=arguments.trust)
            stack.callback(serving.close)
            stream, start = Stream(feeds, serving, outputs, settings), time.monotonic()
            with suppress(KeyboardInterrupt):
                stream.run()
            seconds, dropped = time.monotonic() - start, sum(feed.dropped for feed in feeds.all)
            if stream.frames and (dropped or not arguments.json):
                stack.callback(_summarise, stream.frames, seconds, dropped)


def _summarise(frames: int, seconds: float, dropped: int) -> None:
    left_out = f"; {dropped} more gave way to newer ones" if dropped else ""
    print(f"frames: {frames} in {seconds:.1f} s, {frames / seconds:.1f} a second{left_out}", file=sys.stderr)
