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
    parser.add_argument(
        "--heat-maps",
        type=Path,
        metavar="DIR",
        help="with --inspect, write each photo there, with its defects marked",
    )
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.data.archives import as_given, is_zip
    from mote_edge.runtime.data.folders import PhotoReader, find_photos
    from mote_edge.runtime.device.pipeline import Pipeline
    from mote_edge.runtime.heads.inspect.heat import HeatMaps
    from mote_edge.runtime.heads.inspect.inspection import inspection_field
    from mote_edge.runtime.integrations.console import describe, describe_inspection, describe_objects

    if arguments.heat_maps and not arguments.inspect:
        raise MoteError("--heat-maps does nothing without --inspect. Give that too, or leave it out.")
    # Kept as typed, so that a script finds its own arguments in the output.
    files: list[str] = []
    for name in arguments.files:
        files += map(str, find_photos(Path(name))) if Path(name).is_dir() or is_zip(Path(name)) else [name]
    reader, heat_maps = PhotoReader(), arguments.heat_maps and HeatMaps(arguments.heat_maps)
    with closing(Pipeline(arguments.bundle, finding_setup(arguments))) as pipeline:
        for path in files:
            for _, picture in reader.read([Path(path)]):
                file, prediction, inspection = as_given(path), pipeline.classify(picture), None
                objects = pipeline.finding().find(picture) if arguments.find else None
                if arguments.inspect:
                    inspection, objects = pipeline.inspect(picture, prediction, objects)
                record, text = (
                    {"file": file, **asdict(prediction)},
                    f"{file}  {describe(prediction)}{describe_inspection(inspection)}",
                )
                if objects is not None:
                    record |= asdict(objects.qualify(prediction))
                    record["objects"] = [each.as_json() for each in objects]
                    lines = (
                        f"\n  {describe(each)}  at {','.join(f'{e:.0f}' for e in each.box)}"
                        + describe_inspection(each.inspection)
                        for each in objects
                    )
                    text = f"{file}  {describe_objects(objects)}{''.join(lines)}"
                record |= inspection_field(inspection)
                if heat_maps:
                    parts = [inspection] if objects is None else [each.inspection for each in objects]
                    record["heat_map"] = str(heat_maps.write(Path(path), picture, parts))
                print(json.dumps(record) if arguments.json else text, flush=True)
    if reader.skipped == len(files):
        given = some(arguments.files, 3)
        raise MoteError(f"there is no readable photo in {given}. Give whole photos; videos are for `stream`.")
    reader.report()
