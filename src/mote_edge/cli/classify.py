"""`mote-edge classify`."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from mote_edge.cli.find_options import add_finding, finding_setup
from mote_edge.cli.options import add_bundle, add_runtime
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import some


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="photos, or folders or zips of them")
    add_bundle(parser)
    add_runtime(parser)
    add_finding(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.data.archives import as_given, is_zip
    from mote_edge.runtime.data.folders import PhotoReader, find_photos
    from mote_edge.runtime.device.pipeline import Pipeline
    from mote_edge.runtime.integrations.console import describe, describe_objects

    # Kept as typed, so that a script finds its own arguments in the output.
    files: list[str] = []
    for name in arguments.files:
        files += map(str, find_photos(Path(name))) if Path(name).is_dir() or is_zip(Path(name)) else [name]
    reader = PhotoReader()
    with closing(Pipeline(arguments.bundle, finding_setup(arguments))) as pipeline:
        for path in files:
            for _, picture in reader.read([Path(path)]):
                file, prediction = as_given(path), pipeline.classify(picture)
                record = {"file": file, **asdict(prediction)}
                text = f"{file}  {describe(prediction)}"
                if arguments.find:
                    objects = pipeline.finding().find(picture)
                    record |= asdict(objects.qualify(prediction))
                    record["objects"] = [each.as_json() for each in objects]
                    lines = (
                        f"\n  {describe(each)}  at {','.join(f'{e:.0f}' for e in each.box)}"
                        for each in objects
                    )
                    text = f"{file}  {describe_objects(objects)}{''.join(lines)}"
                print(json.dumps(record) if arguments.json else text, flush=True)
    if reader.skipped == len(files):
        given = some(arguments.files, 3)
        raise MoteError(f"there is no readable photo in {given}. Give whole photos; videos are for `stream`.")
    reader.report()
