"""From class folders to checked tasks and batches of pixels."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mote_edge.runtime.media.folders import ClassFolders, find_classes, find_splits
from mote_edge.runtime.media.preprocessing import Preprocessing
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Pixels
from mote_edge.train.compute import Compute
from mote_edge.train.data.augmentation import Augmentation
from mote_edge.train.data.checking import check_photos
from mote_edge.train.data.large_photos import picture_to_augment, plain_pixels


@dataclass(frozen=True)
class View:
    """A photo, plain or as one seed augments it."""

    path: Path
    seed: int | None = None
    augmentation: Augmentation = field(default_factory=Augmentation)


def keep_readable(classes: ClassFolders, folder: Path, *, allow_empty: bool = False) -> ClassFolders:
    """Try each photo that was found in `folder`, and keep those that can be read."""
    return check_photos(classes, folder, allow_empty=allow_empty).classes


def read_dataset(dataset: Path) -> tuple[ClassFolders, ClassFolders]:
    train, test = find_splits(dataset)
    photos = keep_readable(find_classes(train), train)
    return photos, {} if test is None else keep_readable(find_classes(test), test, allow_empty=True)


def cut_into_tasks(classes: ClassFolders, tasks: int, seed: int) -> list[ClassFolders]:
    """Shuffle the classes as the papers do, and deal them into tasks of nearly equal size."""
    if tasks > len(classes):
        raise MoteError(f"cannot cut {len(classes)} classes into {tasks} tasks. Lower --tasks.")
    names = sorted(classes)
    order = np.random.RandomState(seed).permutation(len(names))
    return [{names[index]: classes[names[index]] for index in part} for part in np.array_split(order, tasks)]


def pixel_batches(views: Sequence[View], preprocessing: Preprocessing, compute: Compute) -> Iterator[Tensor]:
    """Decode views in order, a micro-batch at a time, as [images, size, size, 3] uint8."""

    for pixels in _decoded(views, preprocessing, compute):
        # Pinned on this thread, as the others have not been told which GPU is ours.
        yield pixels.pin_memory() if compute.device.type == "cuda" else pixels


def _decoded(views: Sequence[View], preprocessing: Preprocessing, compute: Compute) -> Iterator[Tensor]:
    def load(start: int) -> Tensor:
        batch = views[start : start + compute.micro_batch]
        return torch.from_numpy(np.stack([_pixels(view, preprocessing) for view in batch]))

    starts = range(0, len(views), compute.micro_batch)
    if not compute.workers:
        yield from map(load, starts)
        return
    # OpenCV frees the interpreter, so threads do: a DataLoader would fork for every class of every task.
    with ThreadPoolExecutor(compute.workers) as pool:
        ahead: deque[Future[Tensor]] = deque()
        for start in starts:
            ahead.append(pool.submit(load, start))
            if len(ahead) > compute.workers:
                yield ahead.popleft().result()
        yield from (batch.result() for batch in ahead)


def _pixels(view: View, preprocessing: Preprocessing) -> Pixels:
    if view.seed is None:
        return plain_pixels(view.path, preprocessing)
    picture = picture_to_augment(view.path, preprocessing, view.augmentation.least_area)
    return view.augmentation.apply(picture, preprocessing.size, view.seed)
