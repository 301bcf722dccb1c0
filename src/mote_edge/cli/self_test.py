"""`mote-edge self-test`."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing

from mote_edge.cli.options import add_bundle, add_runtime, setup_from


def configure(parser: ArgumentParser) -> None:
    add_bundle(parser)
    add_runtime(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.device.pipeline import Pipeline
    from mote_edge.runtime.encoder.backends.self_test import self_test

    with closing(Pipeline(arguments.bundle, setup_from(arguments))) as pipeline:
        error = self_test(pipeline.runner, pipeline.bundle, pipeline.backend)
    if arguments.json:
        print(json.dumps({"bundle": pipeline.bundle.id, "backend": pipeline.backend, "difference": error}))
    else:
        print(f"{arguments.bundle} is whole, and {pipeline.backend} gives its features to within {error:.4%}")
