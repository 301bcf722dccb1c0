"""Close views of one thing, and whether its class may lie at any angle."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mote_edge.runtime.data.boxes import around, centres, sizes
from mote_edge.runtime.data.resizing import resize
from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.encoder.features import squared_distances
from mote_edge.runtime.heads.find.passes import Described
from mote_edge.runtime.system.types import Floats, Picture, Pixels

_MARGIN = 1.15
_FEWEST_FOR_AN_ANGLE = 3
_MOST_TURNED = 8
_UPRIGHT = 1.1
"""A class is upright if turning one of two things puts them this many times as far apart."""


class Thing(NamedTuple):
    picture: Picture
    box: Floats
    outline: Floats | None = None
    """Points around it, in shares of its box. Without them, it is taken for the ellipse in its box."""


def view(thing: Thing, size: int, angle: float = 0) -> Pixels:
    """Turn a thing by `angle` degrees, and squash its box and a little around that to a square."""
    picture, box, outline = thing
    turn = cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2]
    middle, extent = turn @ centres(box), np.hypot(*(turn * sizes(box)).T)
    if outline is not None:
        points = (box[:2] + outline * sizes(box)) @ turn.T
        middle, extent = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0)
    extent = np.maximum(extent * _MARGIN, 2)
    scale = min(1.0, 4 * size / extent.max())
    warp = np.hstack([turn, (extent / 2 - middle)[:, None]]) * scale
    shape = np.ceil(extent * scale).astype(int).tolist()
    return resize(cv2.warpAffine(picture, warp, shape, borderMode=cv2.BORDER_REPLICATE), size)


def varied_view(thing: Thing, size: int, random: np.random.Generator, *, any_angle: bool = False) -> Pixels:
    """Give a view that is framed as loosely as a found box is, turned, and lit otherwise."""
    middle, extent = centres(thing.box), sizes(thing.box)
    loose = around(middle + extent * random.normal(0, 0.05, 2), extent * random.lognormal(0, 0.1, 2))
    angle = random.uniform(-180, 180) if random.random() < 0.3 or any_angle else random.normal(0, 10)
    pixels = view(thing._replace(box=loose), size, angle)
    return np.asarray(cv2.convertScaleAbs(pixels, alpha=random.uniform(0.75, 1.2)), np.uint8)


def quarter_turns(views: Sequence[Pixels]) -> list[Pixels]:
    """Turn a few of a class's views, for `lies_at_any_angle`."""
    chosen = spread(views, _MOST_TURNED) if len(views) >= _FEWEST_FOR_AN_ANGLE else []
    return [np.rot90(each, 1 + place % 3) for place, each in enumerate(chosen)]


def lies_at_any_angle(views: Sequence[Described], turned: Sequence[Described]) -> bool:
    """Tell whether the things of a class are as alike when one is turned as they are in their pictures."""
    if not turned:
        return False
    given, origins = np.array([each.descriptor for each in views]), spread(range(len(views)), len(turned))
    pairs = np.arange(len(views))[:, None] != origins
    as_given, one_turned = (
        squared_distances(given, others)[pairs].mean()
        for others in (given[origins], np.array([each.descriptor for each in turned]))
    )
    return bool(one_turned < _UPRIGHT * as_given)
