"""What is remembered of a class so that it can be found: arrays that owe nothing to any other class.

`centre` and `box` are the sums of the box heads. The rest name a thing, and background has none of it:
`views`, the `means`, `directions` and `variances` of their descriptors, and what `marks` keeps.
"""

from collections.abc import Sequence

import numpy as np

from mote_edge.runtime.classes.statistics import Moments
from mote_edge.runtime.data.boxes import Boxed, areas, centres, inside
from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.heads.find.box_regression import Sums, packed, unpacked
from mote_edge.runtime.heads.find.marks import joined, remembered
from mote_edge.runtime.heads.find.passes import Passes
from mote_edge.runtime.heads.find.pasting import compose, cut_out
from mote_edge.runtime.heads.find.tiles import tile_boxes
from mote_edge.runtime.heads.find.views import varied_view, view
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays

MOST_PICTURES = 32
"""More are thinned evenly, so a caller need read no more."""
_SHORT_SIDE = 480
_REAL_SCENES = 8
_PASTED_SCENES = 12
_VIEWS = 24
"""Both plain and varied."""
_CROWDED_VIEWS = 40
"""Among pasted neighbours."""
_DIRECTIONS = 32


def object_statistics(pictures: Sequence[Boxed], passes: Passes, tiles: int = 1) -> Arrays:
    """Learn one class. With no box of its own, it is background. `tiles` is as the `Finder` will have it."""
    if not pictures:
        raise MoteError("there is no picture to learn from. Give at least one.")
    random = np.random.default_rng(0)
    pictures = [_fitted(each, tiles) for each in spread(pictures, MOST_PICTURES)]
    things = [(each.picture, box) for each in pictures for box in each.boxes[each.own]]
    things = spread(things, 2 * _VIEWS)
    real = spread(pictures, _REAL_SCENES if things else MOST_PICTURES)
    scenes, crowded = [each[:2] for each in real], []
    cutouts = [cut_out(*each) for each in spread(things, _VIEWS)]
    for index in np.resize(random.permutation(len(pictures)), _PASTED_SCENES if things else 0):
        picture, boxes, pasted = compose(pictures[index], cutouts, random)
        scenes.append((picture, boxes))
        crowded += [(picture, box) for box in boxes[len(boxes) - len(pasted) :]]
    sums = (Sums.of(passes.tokens(picture), boxes / (picture.shape[1::-1] * 2)) for picture, boxes in scenes)
    arrays = _packed(Sums.total(sums))
    if not things:
        return arrays
    views = [view(*each, passes.close_size) for each in spread(things, _VIEWS)]
    for source, number in ((things, 2 * _VIEWS - len(views)), (crowded or things, _CROWDED_VIEWS)):
        for index in np.resize(random.permutation(len(source)), number):
            views.append(varied_view(*source[index], passes.close_size, random))
    descriptors, tokens = map(np.stack, zip(*passes.describe(views), strict=True))
    moments = Moments.of_class(descriptors, _DIRECTIONS)
    return arrays | {"views": np.array([len(views)]), **moments._asdict(), **remembered(tokens)}


def add_statistics(first: Arrays, second: Arrays) -> Arrays:
    """Join two batches of one class. The result is no larger than either."""
    arrays = first | second | _packed(Sums.total(map(sums_of, (first, second))))
    if "views" not in first or "views" not in second:
        return arrays
    both = {name: np.concatenate([first[name], second[name]]) for name in ("views", *Moments._fields)}
    shares = both["views"] / both["views"].sum()
    mean, roots = shares @ both["means"], np.sqrt(shares)[:, None]
    between = roots * (both["means"] - mean)
    _, lengths, axes = np.linalg.svd(np.vstack([*roots[..., None] * both["directions"], between]), False)
    return arrays | {
        "views": both["views"].sum(keepdims=True),
        "means": mean[None].astype(np.float32),
        "directions": (lengths[:, None] * axes)[None, :_DIRECTIONS].astype(np.float16),
        "variances": np.array([shares @ both["variances"] + np.square(between).sum()], np.float32),
        **joined(first, second, shares[1]),
    }


def sums_of(arrays: Arrays) -> Sums:
    return Sums(*(unpacked(arrays[name]) for name in Sums._fields))


def _packed(sums: Sums) -> Arrays:
    return {name: packed(each) for name, each in sums._asdict().items()}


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
