"""Teaching a stream the things that an operator has boxed in one held picture."""

import numpy as np

from mote_edge.runtime.data.boxes import inside, overlaps, sizes
from mote_edge.runtime.device.object_photos import Shown, ShownPhotos, crop
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.device.teacher import Teacher
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.package.layer import class_name
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats, Picture

MOST_BOXES = 50
_LEAST_SIDE = 4
_SAME_THING = 0.3


def things_in(pipeline: Pipeline, picture: Picture) -> Objects:
    finding = pipeline.finding()
    return finding.find(picture) if finding.finder else Objects()


def teach_boxes(model: SharedModel, label: str, picture: Picture, boxes: object) -> tuple[str, int]:
    """Give the class's name, and how many things were new. Other things found do not count as background."""
    own = _checked(boxes, picture)
    with model.borrow() as pipeline:
        teacher, name = Teacher(pipeline), pipeline.combined.present_name(class_name(label))
        found, tiles = things_in(pipeline, picture).boxes, pipeline.finding().tiles
        every = np.vstack([own, found[overlaps(found, own).max(axis=1) < _SAME_THING]])
        shown = Shown.of(picture, tiles, every, [place < len(own) for place in range(len(every))])
        objects = teacher.prepare_objects(ShownPhotos({name: [shown]}, (), tiles))
        additions = list(teacher.prepare(name, [crop(picture, box) for box in own], views=False))
        model.require(pipeline)
        teacher.keep(additions, objects)
    return name, len(own) * len(objects)


def _checked(boxes: object, picture: Picture) -> Floats:
    try:
        given = np.array(boxes, float)
    except (TypeError, ValueError, OverflowError):
        given = np.empty(0)
    if given.shape[1:] != (4,) or not 0 < len(given) <= MOST_BOXES or not np.isfinite(given).all():
        raise MoteError(f"boxes must be a list of 1 to {MOST_BOXES} boxes, each [x0, y0, x1, y1] in pixels.")
    given = inside(given, picture.shape[1], picture.shape[0])
    if sizes(given).min() < _LEAST_SIDE:
        raise MoteError(f"each box must hold {_LEAST_SIDE} pixels a side of the picture. Draw it larger.")
    return given
