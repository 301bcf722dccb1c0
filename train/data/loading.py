"""From checked photos to batches of pixels. A large photo is decoded once, however many views it gives."""

import copy
import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from mote_edge.runtime.data.images import as_jpeg, read_image
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.data.resizing import Whole, shrink, squash
from mote_edge.runtime.heads.label.views import further_view
from mote_edge.runtime.system.types import Picture, Pixels
from mote_edge.train.compute import Compute
from mote_edge.train.data.augmentation import Augmentation
from mote_edge.train.data.cache import DiskCache

_LEAST_SIDE = 512
_LONGEST_JPEG = 65_500


@dataclass(frozen=True)
class View:
    """A photo, plain or as a seed augments it."""

    path: Path
    seed: int | None = None
    augmentation: Augmentation = field(default_factory=Augmentation)
    further: int | None = None
    """In place of a seed: one of the views that teaching takes."""
    even_if_small: bool = False
    """Take that view also of a photo that is no larger than the backbone's input."""


class Loader:
    """Decodes views of photos at one size."""

    def __init__(self, preprocessing: Preprocessing, compute: Compute) -> None:
        self.preprocessing, self._compute, self._cache = preprocessing, compute, DiskCache()
        self._quick = False

    def like(self, preprocessing: Preprocessing, *, quick: bool = False) -> "Loader":
        """Give one for another size or framing, which shares the photos that were decoded so far."""
        other = copy.copy(self)
        other.preprocessing, other._quick = preprocessing, quick
        return other

    def batches(self, views: Sequence[View]) -> Iterator[Tensor]:
        """Decode views in order, a micro-batch at a time, as [images, size, size, 3] uint8."""
        for pixels in self._decoded(views):
            # Pinned on this thread, as the others have not been told which GPU is ours.
            yield pixels.pin_memory() if self._compute.device.type == "cuda" else pixels

    def _decoded(self, views: Sequence[View]) -> Iterator[Tensor]:
        step, workers = self._compute.micro_batch, self._compute.workers

        def load(start: int) -> Tensor:
            return torch.from_numpy(np.stack(list(map(self._pixels, views[start : start + step]))))

        starts = range(0, len(views), step)
        if not workers:
            yield from map(load, starts)
            return
        # OpenCV frees the interpreter, so threads do: a DataLoader would fork for every class of every task.
        with ThreadPoolExecutor(workers) as pool:
            ahead: deque[Future[Tensor]] = deque()
            for start in starts:
                ahead.append(pool.submit(load, start))
                if len(ahead) > workers:
                    yield ahead.popleft().result()
            yield from (batch.result() for batch in ahead)

    def _pixels(self, view: View) -> Pixels:
        size = self.preprocessing.size
        if view.seed is not None:
            return view.augmentation.apply(
                self.to_augment(view.path, view.augmentation.least_area), size, view.seed
            )
        if view.further is not None:
            picture = self.to_augment(view.path, 1)
            # A closer look at a photo that is enlarged already shows nothing new.
            large = view.even_if_small or min(picture.shape[:2]) > size
            return self.preprocessing(
                further_view(picture, view.further) if large else picture, quick=self._quick
            )
        if kept := self._cache.get((view.path, self.preprocessing)):
            return np.frombuffer(kept, np.uint8).reshape(size, size, 3)
        return self._crop_and_keep(view.path, read_image(view.path))

    def to_augment(self, path: Path, least_area: float) -> Picture:
        """Give a small photo as it is, and a large one reduced: the same, whether or not it was kept.

        It stays large enough that a crop of `least_area` has the backbone's size.
        What is seen whole is squashed first, so that its views have the shape that the device sees.
        """
        side = self._reduced_side(least_area)
        if not (reduced := self._cache.get(key := (path, side, self.preprocessing.framing))):
            picture = read_image(path)
            whole = isinstance(picture, Whole) or self.preprocessing.framing == "whole"
            if not _is_large(picture, side):
                return squash(picture, min(side, max(picture.shape))) if whole else picture
            reduced = as_jpeg(squash(picture, side) if whole else shrink(picture, side))
            self._cache.put(key, reduced)
            self._crop_and_keep(path, picture)
        return np.asarray(cv2.imdecode(np.frombuffer(reduced, np.uint8), cv2.IMREAD_COLOR))

    def _crop_and_keep(self, path: Path, picture: Picture) -> Pixels:
        """Give exactly what the device makes of a photo."""
        pixels = self.preprocessing(picture, quick=self._quick)
        if _is_large(picture, self._reduced_side()):
            self._cache.put((path, self.preprocessing), pixels.tobytes())
        return pixels

    def _reduced_side(self, least_area: float = 1.0) -> int:
        size = self.preprocessing.size
        return max(_LEAST_SIDE, 2 * size, math.ceil(size / math.sqrt(least_area)))


def _is_large(picture: Picture, reduced_side: int) -> bool:
    short, long = sorted(picture.shape[:2])
    return bool(short > 1.5 * reduced_side and long <= _LONGEST_JPEG)
