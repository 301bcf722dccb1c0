"""`mote-edge eval`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from mote_edge.cli.options import add_bundle, add_runtime, setup_from
from mote_edge.runtime.wording import count

_WEAKEST = 5


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "images", type=Path, metavar="IMAGES", help="a folder with a folder of photos for each class"
    )
    add_bundle(parser)
    add_runtime(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.evaluation import evaluate
    from mote_edge.runtime.pipeline import Pipeline

    with closing(Pipeline(arguments.bundle, setup_from(arguments))) as pipeline:
        result = evaluate(pipeline, arguments.images)
    if arguments.json:
        print(json.dumps(asdict(result)))
        return
    print(f"{count(result.images, 'photo')} of {count(len(result.per_class), 'class')}")
    print(f"accuracy       {result.accuracy:.2%}")
    print(f"task accuracy  {result.task_accuracy:.2%}")
    weakest = sorted((each.accuracy, name) for name, each in result.per_class.items() if each.accuracy < 1)
    if weakest:
        print("weakest classes:")
    for accuracy, name in weakest[:_WEAKEST]:
        print(f"  {accuracy:4.0%} of {result.per_class[name].images:<4} {name}")
    if result.not_learned:
        print(f"not learned, and left out: {', '.join(result.not_learned)}")
