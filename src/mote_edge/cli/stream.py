"""`mote-edge stream`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress

from mote_edge.cli.options import add_bundle, add_runtime, whole_number


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--source", required=True, help="a camera's number (0) or device, a video file, or a folder of photos"
    )
    parser.add_argument("--max-frames", type=whole_number(1, 10**12), metavar="N", help="stop after N frames")
    add_bundle(parser)
    add_runtime(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.classifier import Classifier
    from mote_edge.runtime.outputs.console import JsonLines, LiveLine
    from mote_edge.runtime.sources.opening import open_source
    from mote_edge.runtime.streaming import stream

    with (
        suppress(KeyboardInterrupt),  # Ctrl-C and SIGTERM are how a stream is meant to end
        closing(open_source(arguments.source)) as source,  # first, as an engine can take minutes
        Classifier(arguments.bundle, backend=arguments.backend, threads=arguments.threads) as classifier,
    ):
        output = JsonLines(source.name, classifier.bundle_id) if arguments.json else LiveLine()
        stream(source, classifier, output, arguments.max_frames)
