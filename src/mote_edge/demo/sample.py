"""Taking few enough of a data set's photos for the demo to stay short."""

from pathlib import Path
from typing import TypeVar

from mote_edge.runtime.data.folders import find_classes, find_splits
from mote_edge.runtime.system.errors import MoteError
from mote_edge.train.data.checking import ClassPhotos, check_photos

MOST_CLASSES = 12
TRAIN_PHOTOS = 15
TEST_PHOTOS = 6

_T = TypeVar("_T")


def sample_dataset(folder: Path) -> tuple[ClassPhotos, ClassPhotos]:
    """Give training and test photos. With no test folder, the last quarter of each class is held out."""
    train_folder, test_folder = find_splits(folder)
    found = find_classes(train_folder)
    train = {name: found[name] for name in _spread(list(found), MOST_CLASSES)}
    if test_folder is None:
        cuts = {name: max(1, len(paths) * 3 // 4) for name, paths in train.items()}
        test = {name: paths[cuts[name] :] for name, paths in train.items()}
        train = {name: paths[: cuts[name]] for name, paths in train.items()}
    else:
        test = {name: paths for name, paths in find_classes(test_folder, "test").items() if name in train}
    training = check_photos(
        {name: _spread(paths, TRAIN_PHOTOS) for name, paths in train.items()}, train_folder
    )
    test = {name: _spread(paths, TEST_PHOTOS) for name, paths in test.items()}
    testing = check_photos(test, test_folder or train_folder, allow_empty=True)
    if not any(testing.values()):
        raise MoteError(f"{folder} leaves no photo to test on. Give each class at least two.")
    return training, testing


def _spread(items: list[_T], most: int) -> list[_T]:
    return items if len(items) <= most else [items[index * len(items) // most] for index in range(most)]
