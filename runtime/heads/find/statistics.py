"""What is remembered of a class so that it can be found: arrays that owe nothing to any other class.

`centre` and `box` are the sums of the dense pass's box regressions, and `cnn_centre` and `cnn_box` the CNN's.
The rest name a thing, and background has none of it:
the `means`, `directions` and `variances` of its views' descriptors, what `marks` keeps, and `views`, which is
the weight that they have when batches are joined.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from mote_edge.runtime.classes.clusters import FEWEST_FOR_A_CLUSTER, pool
from mote_edge.runtime.classes.statistics import Moments, Statistics
from mote_edge.runtime.data.boxes import Boxed, areas, centres, inside
from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.heads.find.box_regression import CNN, DENSE, Sums
from mote_edge.runtime.heads.find.inputs import cnn_inputs, dense_inputs
from mote_edge.runtime.heads.find.marks import joined, remembered
from mote_edge.runtime.heads.find.passes import Passes
from mote_edge.runtime.heads.find.pasting import Cutout, compose, cut_out
from mote_edge.runtime.heads.find.summaries import SAMPLES
from mote_edge.runtime.heads.find.tiles import tile_boxes
from mote_edge.runtime.heads.find.views import Thing, lies_at_any_angle, quarter_turns, varied_view, view
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays

MOST_PICTURES = 32
"""More are thinned evenly, so a caller need read no more."""
_SHORT_SIDE = 480
_LONG = 1.5
"""A picture's long side over its short one."""
_REAL_SCENES = 8
"""Twice as many are taken of a class that lies at any angle, as its pictures are turned too."""
_PASTED_SCENES = 12
_DENSE_SCENES = 8
"""Of all those, the dense pass reads so many if the CNN reads them all."""
_VIEWS = 24
"""Both plain and varied."""
_CROWDED_VIEWS = 40
"""Among pasted neighbours."""
_VIEWS_A_THING = 9
"""The most views that one thing counts for, so that a correction does not outweigh a batch of photos."""
_DIRECTIONS = 32
_VIEWS_OF_OTHERS = (48, 6)
"""About so many are kept of a batch of other things, and at most so many of one."""


def object_statistics(
    pictures: Sequence[Boxed], passes: Passes, tiles: int = 1, *, locate: bool = True
) -> Arrays:
    """Learn one class. With no box of its own, it is background. `tiles` is as the `Finder` will have it.

    Without `locate`, only its name is learned, and the pictures may hold things that have no box.
    """
    if not pictures:
        raise MoteError("there is no picture to learn from. Give at least one.")
    random = np.random.default_rng(0)
    pictures = [_fitted(each, tiles) for each in spread(pictures, MOST_PICTURES)]
    if not (things := _things(pictures)):
        return _box_sums(pictures, [], passes, random)[0] if locate else {}
    size, outlined = passes.close_size, spread(things, _VIEWS)
    plain, cutouts = [view(each, size) for each in outlined], [cut_out(*each[:2]) for each in outlined]
    views = passes.describe(plain)
    turned = passes.describe(quarter_turns(plain))
    if any_angle := lies_at_any_angle(views, turned):
        things = [each._replace(outline=cut.outline) for each, cut in zip(outlined, cutouts, strict=True)]
    arrays, crowded = _box_sums(pictures, cutouts, passes, random, any_angle) if locate else ({}, [])
    views += turned
    for source, number in ((things, 2 * _VIEWS - len(views)), (crowded or things, _CROWDED_VIEWS)):
        turning = any_angle and source is things  # the pasted ones are turned already
        picked = np.resize(random.permutation(len(source)), number)
        views += passes.describe([varied_view(source[at], size, random, any_angle=turning) for at in picked])
    descriptors, tokens = map(np.stack, zip(*views, strict=True))
    moments = Moments.of_class(descriptors, _DIRECTIONS)
    if len(things) < FEWEST_FOR_A_CLUSTER:
        arrays[SAMPLES] = descriptors[: len(things)].astype(np.float16)
    weight = min(len(views), _VIEWS_A_THING * len(things))
    return arrays | {"views": np.array([weight]), **moments._asdict(), **remembered(tokens)}


def box_statistics(pictures: Sequence[Boxed], passes: Passes, tiles: int = 1) -> Arrays:
    """Learn where some things are, and not their name."""
    pictures = [_fitted(each, tiles) for each in spread(pictures, MOST_PICTURES)]
    cutouts = [cut_out(*each[:2]) for each in spread(_things(pictures), _VIEWS)]
    return _box_sums(pictures, cutouts, passes, np.random.default_rng(0))[0]


def other_statistics(pictures: Iterable[Boxed], things: int, passes: Passes) -> Arrays:
    """Learn so many things that are none of the classes. Each stands for itself, by a few views."""
    random, size, samples = np.random.default_rng(0), passes.close_size, []
    varied = min(_VIEWS_OF_OTHERS[0] // things, _VIEWS_OF_OTHERS[1]) - 1
    for picture, boxes, own in pictures:
        for thing in (Thing(picture, box) for box in boxes[own]):
            views = [view(thing, size), *(varied_view(thing, size, random) for _ in range(varied))]
            samples += [each.descriptor.astype(np.float16) for each in passes.describe(views)]
    return {SAMPLES: np.array(samples)} if samples else {}


def add_statistics(first: Arrays, second: Arrays) -> Arrays:
    """Join two batches of one class. The result is no larger than either."""
    arrays = first | second
    if len(located := [each for each in (first, second) if "centre" in each]) == 2:
        # The CNN's sums of one batch alone would lose the other's things.
        arrays = {name: each for name, each in arrays.items() if name not in CNN}
        for names in (DENSE, CNN):
            if all(names[0] in each for each in located):
                arrays |= Sums.stored(located, names).packed(names)
    if "views" not in first or "views" not in second:
        return arrays
    both = pool(Statistics.join([naming_row(first, 0), naming_row(second, 0)]))
    marks = joined(first, second, second["views"][0] / both.counts[0])
    return arrays | {"views": both.counts, **both.descriptor._asdict(), **marks}


def naming_row(arrays: Arrays, class_id: int) -> Statistics:
    """Give a class's row as labelling keeps one. The descriptor stands in for the features that it lacks."""
    descriptor = Moments(*(arrays[name] for name in Moments._fields))
    plain = descriptor._replace(directions=descriptor.directions[:, :0])
    return Statistics(np.array([class_id]), arrays["views"], plain, descriptor, plain)


def _things(pictures: Sequence[Boxed]) -> list[Thing]:
    return spread([Thing(each.picture, box) for each in pictures for box in each.boxes[each.own]], 2 * _VIEWS)


def _box_sums(
    pictures: Sequence[Boxed],
    cutouts: Sequence[Cutout],
    passes: Passes,
    random: np.random.Generator,
    any_angle: bool = False,
) -> tuple[Arrays, list[Thing]]:
    """Sum the box regressions over real scenes and pasted ones. Gives the pasted things too."""
    if any_angle:
        every = [_turned(each, quarters) for quarters in range(4) for each in pictures]
        pictures = [every[index] for index in random.permutation(len(every)).tolist()]
    real = spread(pictures, _REAL_SCENES * (1 + any_angle) if cutouts else MOST_PICTURES)
    scenes, crowded = [each[:2] for each in real], []
    for index in np.resize(random.permutation(len(pictures)), _PASTED_SCENES if cutouts else 0).tolist():
        picture, boxes, pasted = compose(pictures[index], cutouts, random, any_angle=any_angle)
        scenes.append((picture, boxes))
        crowded += [Thing(picture, box) for box in boxes[len(boxes) - len(pasted) :]]
    shares = [(picture, boxes / (picture.shape[1::-1] * 2)) for picture, boxes in scenes]
    few = spread(shares, _DENSE_SCENES) if passes.cnn and cutouts else shares
    dense = Sums.total(Sums.of(dense_inputs(passes.tokens(picture)), boxes) for picture, boxes in few)
    arrays = dense.packed(DENSE, len(shares) / len(few))
    if passes.cnn:
        cnn = Sums.total(Sums.of(cnn_inputs(passes.maps(picture)), boxes) for picture, boxes in shares)
        arrays |= cnn.packed(CNN)
    return arrays, crowded


def _turned(given: Boxed, quarters: int) -> Boxed:
    """Turn a picture to the left. A long one turns by halves, or it would be squashed unlike any frame."""
    picture, boxes, own = given
    long = max(picture.shape[:2]) > _LONG * min(picture.shape[:2])
    for _ in range(quarters * (1 + long) % 4):
        boxes = boxes[:, [1, 2, 3, 0]] * (1, -1, 1, -1) + (0, picture.shape[1]) * 2
        picture = np.rot90(picture)
    return Boxed(np.ascontiguousarray(picture), boxes, own)


def _fitted(given: Boxed, tiles: int) -> Boxed:
    """Cut out the tile that best holds the first of its own things, and scale it down."""
    windows = tile_boxes(given.picture.shape[1], given.picture.shape[0], tiles)
    aim = centres(np.vstack([given.boxes[given.own], windows])[0])
    x0, y0, x1, y1 = windows[np.abs(centres(windows) - aim).sum(axis=1).argmin()].astype(int)
    picture = shrink(given.picture[y0:y1, x0:x1], _SHORT_SIDE)
    moved = (given.boxes - [x0, y0, x0, y0]) * np.tile(np.divide(picture.shape[1::-1], [x1 - x0, y1 - y0]), 2)
    boxes = inside(moved, *picture.shape[1::-1])
    kept = areas(boxes) > 0.2 * areas(moved)
    return Boxed(picture, boxes[kept], given.own[kept])
