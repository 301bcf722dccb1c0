"""A few pictures of each class, from which to judge how a task should be learned."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np

from mote_edge.runtime.data.folders import PhotoReader
from mote_edge.runtime.data.resizing import Whole, shrink
from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.system.types import Floats, Integers, Picture, Pixels

Sample = Sequence[Sequence[Picture]]
"""Some pictures of each class."""
Describe = Callable[[Pixels], Floats]
"""From [images, size, size, 3] pixels to a vector for each image, such as `Features.descriptor`."""

_PHOTOS = 96
_LEAST, _MOST = 4, 16  # of one class
_MOST_CLASSES = 100
_AT_ONCE = 8


def sample_of(classes: Collection[Sequence[Path]], size: int) -> Sample:
    """Read photos from all along each class, reduced to little more than the backbone's `size`."""
    chosen, reader = spread(list(classes), _MOST_CLASSES), PhotoReader()
    each = min(_MOST, max(_LEAST, _PHOTOS // max(1, len(chosen))))
    read = ([_reduced(picture, size) for _, picture in reader.read(spread(paths, each))] for paths in chosen)
    return [pictures for pictures in read if pictures]


def described(pixels: Sequence[Pixels], describe: Describe) -> Floats:
    batches = (np.stack(pixels[start : start + _AT_ONCE]) for start in range(0, len(pixels), _AT_ONCE))
    return np.concatenate(list(map(describe, batches)))


def labels_of(sample: Sample) -> Integers:
    return np.arange(len(sample)).repeat(list(map(len, sample)))


def _reduced(picture: Picture, size: int) -> Picture:
    small = shrink(picture, size * 3 // 2)
    return small.view(Whole) if isinstance(picture, Whole) else small
