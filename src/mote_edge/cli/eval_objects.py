"""`mote-edge eval --find`."""

import json
import logging
from argparse import Namespace
from contextlib import closing
from dataclasses import asdict

from mote_edge.cli.find_options import finding_setup
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count

log = logging.getLogger(__name__)

_WEAKEST = 5


def evaluate_finding(arguments: Namespace) -> None:
    from mote_edge.evaluation.objects import evaluate_objects
    from mote_edge.runtime.device.pipeline import Pipeline

    if arguments.against or arguments.for_precision is not None:
        raise MoteError("--against and --for-precision are not for --find. Evaluate each bundle by itself.")
    page = None
    if arguments.html:
        from mote_edge.evaluation.objects_page import ObjectsPage

        page = ObjectsPage()
    with closing(Pipeline(arguments.bundle, finding_setup(arguments))) as pipeline:
        result = evaluate_objects(pipeline, arguments.images, page.note if page else None)
    if arguments.json:
        print(json.dumps(asdict(result)))
    else:
        print(f"{count(result.objects, 'thing')} in {count(result.images, 'photo')}")
        print(f"f1     {result.f1:.3f}")
        print(f"map50  {'none' if result.map50 is None else f'{result.map50:.3f}'}")
        print(f"exact  {result.exact:.3f}")
        if weakest := sorted((each.f1, name) for name, each in result.per_class.items() if each.f1 < 1):
            print("weakest classes, by f1:")
        for f1, name in weakest[:_WEAKEST]:
            print(f"  {f1:.2f} of {result.per_class[name].objects:<4} {name}")
        for why, names in (
            ("not taught to be found", result.not_learned),
            ("out of range", result.out_of_range),
        ):
            if names:
                print(f"{why}, and left out: {', '.join(names)}")
    if page:
        arguments.html.write_text(page.render(pipeline.bundle.id, result), encoding="utf-8", errors="replace")
        log.info("wrote %s", arguments.html)
