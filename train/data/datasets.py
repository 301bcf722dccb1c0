"""Reading a data set, and cutting it into tasks."""

from pathlib import Path

import numpy as np

from mote_edge.runtime.data.folders import find_classes, find_splits
from mote_edge.runtime.system.errors import MoteError
from mote_edge.train.data.checking import ClassPhotos, check_photos


def read_dataset(dataset: Path) -> tuple[ClassPhotos, ClassPhotos]:
    train, test = find_splits(dataset)
    photos = check_photos(find_classes(train), train)
    return photos, {} if test is None else check_photos(find_classes(test, "test"), test, allow_empty=True)


def cut_into_tasks(classes: ClassPhotos, tasks: int, seed: int) -> list[ClassPhotos]:
    """Shuffle the classes as the papers do, and deal them into tasks of nearly equal size."""
    if tasks > len(classes):
        raise MoteError(f"cannot cut {len(classes)} classes into {tasks} tasks. Lower --tasks.")
    names = sorted(classes)
    order = np.random.RandomState(seed).permutation(len(names))
    return [{names[index]: classes[names[index]] for index in part} for part in np.array_split(order, tasks)]
