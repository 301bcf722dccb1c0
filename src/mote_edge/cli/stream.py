"""`mote-edge stream`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress

from mote_edge.cli.options import add_bundle, add_runtime, whole_number
from mote_edge.cli.source_options import add_sources, sources_from


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument("--max-frames", type=whole_number(1, 10**12), metavar="N", help="stop after N frames")
    add_bundle(parser)
    add_runtime(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.classifier import Classifier
    from mote_edge.runtime.outputs.console import JsonLines, LiveLine
    from mote_edge.runtime.sources.feeds import Feeds
    from mote_edge.runtime.streaming import stream

    with (
        suppress(KeyboardInterrupt),  # Ctrl-C and SIGTERM are how a stream is meant to end
        closing(Feeds(sources_from(arguments))) as source,  # first, as an engine can take minutes
        Classifier(arguments.bundle, backend=arguments.backend, threads=arguments.threads) as classifier,
    ):
        output = JsonLines(source.all[0].name, classifier.bundle_id) if arguments.json else LiveLine()
        stream(source, classifier, output, arguments.max_frames)
