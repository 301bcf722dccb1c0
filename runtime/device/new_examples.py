"""From a photo to the examples, and the small pictures, that a device keeps of it."""

from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.changes import NewExample
from mote_edge.runtime.classes.examples import FIND, LABEL
from mote_edge.runtime.classes.store import SCENE
from mote_edge.runtime.data.duplicates import photo_hash
from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.data.teaching_photos import Photo, crop, reduced, spread
from mote_edge.runtime.system.types import Picture

_SHORT_SIDE = 256
_MOST_STRETCH = 4
_LABELLED_BOXES = 4
"""Of one photo. Finding learns from all of its boxes."""


class Pictured(NamedTuple):
    example: NewExample
    parts: dict[str, bytes]
    """Its JPEGs, by the part of the photo that each shows."""


def examples_of(photo: Photo, preprocessing: Preprocessing, find: bool, tiles: int) -> list[Pictured]:
    """Give one for each of the class's boxes or, if there are none, one for the whole photo.

    Heads learn from these JPEGs and never from the photo, so learning again gives the same result.
    """
    key, picture = photo.hash or photo_hash(photo.picture), photo.picture
    side = max(_SHORT_SIDE, round(preprocessing.size / preprocessing.crop_fraction))
    if photo.boxes is None and not find:
        return [Pictured(NewExample(key, None, [LABEL], photo.origin), {"": _kept(picture, side)})]
    sides, scene = picture.shape[1::-1] * 2, {SCENE: as_jpeg(reduced(photo, tiles).picture)}
    details = {
        "tiles": tiles,
        "things": None if photo.boxes is None else np.round(photo.boxes / sides, 4).tolist(),
    }
    if photo.found is not None:
        details["found"] = np.round(photo.found / sides, 4).tolist()
    if not len(boxes := photo.own_boxes):
        whole = NewExample(key, None, [FIND, LABEL], photo.origin, details)
        return [Pictured(whole, {"": _kept(picture, side), **scene})]
    labelled, examples = spread(range(len(boxes)), _LABELLED_BOXES), []
    for place, box in enumerate(boxes):
        heads = [FIND, LABEL] if place in labelled else [FIND]
        example = NewExample(key, tuple((box / sides).tolist()), heads, photo.origin, details)
        examples.append(Pictured(example, {example.part: _kept(crop(picture, box), side), **scene}))
    return examples


def _kept(picture: Picture, side: int) -> bytes:
    short, long = sorted(picture.shape[:2])
    small = shrink(picture, min(side, max(1, _MOST_STRETCH * side * short // long)))
    return as_jpeg(small.view(type(picture)), 92 if short >= side else 100)
