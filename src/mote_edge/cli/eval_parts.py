"""`mote-edge eval --inspect`."""

import json
import logging
from argparse import Namespace
from contextlib import closing
from dataclasses import asdict

from mote_edge.cli.find_options import finding_setup
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count, table

log = logging.getLogger(__name__)


def evaluate_inspection(arguments: Namespace) -> None:
    from mote_edge.evaluation.parts import check_folder, summarise_parts
    from mote_edge.runtime.device.pipeline import Pipeline

    if arguments.against or arguments.for_precision is not None:
        raise MoteError(
            "--against and --for-precision are not for --inspect. Evaluate each bundle by itself."
        )
    page = None
    if arguments.html:
        from mote_edge.evaluation.parts_page import PartsPage

        page = PartsPage()
    with closing(Pipeline(arguments.bundle, finding_setup(arguments))) as pipeline:
        checked = check_folder(pipeline, arguments.images, arguments.name, page.note if page else None)
    result = summarise_parts(checked)
    if arguments.json:
        print(json.dumps(asdict(result)))
    else:
        print(f"{count(result.good, 'good part')}, and {result.bad} with defects")
        for name in ("auroc", "caught", "false_alarms", "located"):
            if (share := getattr(result, name)) is not None:
                print(f"{name.replace('_', ' '):<14}{share:.1%}")
        if result.unrecognised:
            print(f"{result.unrecognised} of the good parts failed as unknown, another product or unchecked")
        if rows := [
            [kind, str(e.images), f"{e.rejected:.0%}", f"{e.auroc or 0:.1%}"]
            for kind, e in result.per_kind.items()
        ]:
            print(table([["kind", "photos", "caught", "auroc"], *rows]))
    if page:
        text = page.render(pipeline.bundle.id, checked, result)
        arguments.html.write_text(text, encoding="utf-8", errors="replace")
        log.info("wrote %s", arguments.html)
