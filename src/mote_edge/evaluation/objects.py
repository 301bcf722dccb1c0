"""How well a bundle finds the things in photos with boxes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mote_edge.runtime.classes.catalogue import columns_by_name
from mote_edge.runtime.data.archives import as_given, unpacked
from mote_edge.runtime.data.box_folders import Scene, boxed_photos, read_scenes
from mote_edge.runtime.data.boxes import areas, intersections
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.heads.find.finding import NOTHING_TO_FIND
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.heads.find.scoring import Marked, mark, score
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.types import Floats
from mote_edge.runtime.system.wording import some


@dataclass(frozen=True)
class ClassFigures:
    f1: float
    map50: float | None
    exact: float
    objects: int


@dataclass(frozen=True)
class ObjectEvaluation:
    """The fields of `mote-edge eval --find --json`."""

    images: int
    objects: int
    f1: float
    map50: float | None
    exact: float
    unknown: int
    """Things that got a box and no label."""
    per_class: dict[str, ClassFigures]
    not_learned: list[str]
    out_of_range: list[str]
    """The true boxes of both are left out, so any label that one gets is wrong."""


def evaluate_objects(
    pipeline: Pipeline, folder: Path, note: Callable[[Path, Scene, Marked], None] | None = None
) -> ObjectEvaluation:
    photos, finding = boxed_photos(unpacked(folder), testing=True), pipeline.finding()
    if finding.finder is None:
        raise MoteError(NOTHING_TO_FIND)
    classes = [known for known, _ in pipeline.classes]
    present = {name: classes[column].name for name, column in columns_by_name(classes).items()}
    given = {present.get(name, name) for photo in photos for name in photo.marks.names}
    wanted, marked = finding.labels - finding.out_of_range, []
    if given and not given & wanted:
        raise MoteError(
            f"{folder} has boxes of {some(sorted(given))}, and the bundle finds {some(sorted(wanted))}. "
            "Give photos of those."
        )
    with progress("finding", len(photos)) as advance:
        for path, (picture, boxes, names, crowds) in read_scenes(photos):
            kept = np.array([present.get(name) in wanted for name in names], bool)
            scene = Scene(
                picture, boxes[kept], [present[name] for name in names if present.get(name) in wanted]
            )
            marked.append(_outside(crowds, mark(finding.find(picture), scene.boxes, scene.names)))
            if note:
                note(Path(as_given(path)), scene, marked[-1])
            advance(1)
    if not marked:
        raise MoteError(f"there is no readable photo in {folder}. Give whole photos.")
    scores = score(marked)
    return ObjectEvaluation(
        images=len(marked),
        **scores.overall._asdict(),
        unknown=sum(thing.label is None for each in marked for thing in each.found),
        per_class={name: ClassFigures(**each._asdict()) for name, each in scores.classes.items()},
        not_learned=sorted(given - finding.labels),
        out_of_range=sorted(given & finding.out_of_range),
    )


def _outside(crowds: Floats, marked: Marked) -> Marked:
    """Drop the answers that match no true box and lie at least half in a crowd, as COCO does."""
    boxes = marked.found.boxes
    kept = marked.right | (intersections(boxes, crowds).max(axis=1, initial=0) < areas(boxes) / 2)
    found = Objects(marked.found[index] for index in np.flatnonzero(kept).tolist())
    return marked._replace(found=found, right=marked.right[kept])
