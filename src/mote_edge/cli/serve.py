"""`mote-edge serve`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from mote_edge.cli.find_options import add_finding
from mote_edge.cli.output_options import add_outputs, outputs_from
from mote_edge.cli.settings_file import apply_settings
from mote_edge.cli.stream import add_service, run_service


def configure(parser: ArgumentParser) -> None:
    add_service(parser)
    add_finding(parser)
    add_outputs(parser, camera=False)
    parser.set_defaults(run=partial(_run, parser))


def _run(parser: ArgumentParser, arguments: Namespace) -> None:
    if arguments.config:
        apply_settings(arguments.config, parser, arguments)

    from mote_edge.runtime.stream.loop import StreamSettings
    from mote_edge.runtime.stream.triggers import TriggerSettings

    run_service(arguments, [], outputs_from(arguments), StreamSettings(), TriggerSettings())
