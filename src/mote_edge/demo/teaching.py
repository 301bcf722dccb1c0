"""The demo's road on a device, with no torch."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from mote_edge.first_bundle import ensure_bundle
from mote_edge.runtime.data.folders import PhotoReader
from mote_edge.runtime.data.images import read_image
from mote_edge.runtime.data.teaching_photos import photos_in
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.device.teacher import teach
from mote_edge.runtime.heads.label.accuracy import Tally
from mote_edge.runtime.system.progress import say
from mote_edge.runtime.system.wording import count
from mote_edge.train.data.checking import ClassPhotos


def teach_tasks(
    tasks: list[ClassPhotos], test: ClassPhotos, out: Path, backbone: str | None
) -> Iterator[None]:
    """It pauses after each task is committed."""
    ensure_bundle(out / "bundle", backbone=backbone)
    with closing(Pipeline(out / "bundle")) as pipeline:
        for task in tasks:
            photos = {name: photos_in([each.path for each in task[name]], PhotoReader()) for name in task}
            report = teach(pipeline, photos)
            yield
            say(str(report))
            unseen = [
                (known.name, photo.path)
                for known, _ in pipeline.classes
                for photo in test.get(known.name, ())
            ]
            if unseen:
                tally = Tally(
                    (name, pipeline.classify(read_image(path)).top[0].label) for name, path in unseen
                )
                pictures = count(len(unseen), "unseen picture")
                say(f"  {tally.accuracy:.0%} right on {pictures} of all classes so far")
