"""Finding photos and classes in folders, zips and tables as people hand them over."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from mote_edge.runtime.data.archives import ZIP_SUFFIXES, as_given, is_zip, unpacked
from mote_edge.runtime.data.images import PHOTO_SUFFIXES, read_image
from mote_edge.runtime.data.labelled import CLASS_SUFFIXES, classes_in, tables_in, warn_of_unlisted
from mote_edge.runtime.data.layouts import class_like, layout_advice, split_folders, splits_of, top_folder
from mote_edge.runtime.data.listing import files_in, files_under, is_content, real
from mote_edge.runtime.data.names import SplitName, split_named
from mote_edge.runtime.data.names import clean_name as clean_name
from mote_edge.runtime.data.videos import is_video, photos_of_clip
from mote_edge.runtime.system.errors import MoteError, UnreadableImageError
from mote_edge.runtime.system.types import Picture
from mote_edge.runtime.system.wording import count, some

log = logging.getLogger(__name__)

ClassFolders = dict[str, list[Path]]
"""Each class's photos, by its name. As found, they may include videos."""

RUN_NAME = re.compile(r"capture-\d{8}-\d{6}(?=-\d)")
"""How the names of the photos from one run of `capture` start."""

_WANTED: dict[str, tuple[SplitName, ...]] = {"train": ("train",), "test": ("test", "valid", "train")}


def find_photos(folder: Path, suffixes: set[str] = PHOTO_SUFFIXES) -> list[Path]:
    """List the photos in a folder or a zip, with frame2 before frame10. `as_given` spells them for a user."""
    return files_under(unpacked(folder), suffixes)


def find_classes(path: Path, use: Literal["train", "test"] = "train") -> ClassFolders:
    """List the classes of a folder, a zip or a table of labels, sorted. A class may have no photos.

    Of several splits, training takes the training split. Testing takes the first of test, valid and train.
    """
    try:
        return _find_classes(path, use)
    except MoteError as error:
        raise MoteError(as_given(error)) from error


def find_splits(dataset: Path) -> tuple[Path, Path | None]:
    """Give what `find_classes` reads for training and, given a test or validation split, for testing."""
    try:
        found = splits_of(dataset, _WANTED["test"])
        test = next((split for split in found if split.name in ("test", "valid")), None)
        train = next(splits_of(dataset, _WANTED["train"]), None)
    except MoteError as error:
        raise MoteError(as_given(error)) from error
    if train is None or train.name is None:
        return dataset, None
    if test and test.name == "valid":
        log.info("%s has no labelled test split, so its validation split is measured on", dataset)
    if train.place.is_dir() and split_named(train.place.name):
        _warn_of_other_folders(train.place)
    return train.place, test.place if test else None


def _find_classes(path: Path, use: Literal["train", "test"]) -> ClassFolders:
    split = next(splits_of(path, _WANTED[use]), None)
    folders = [] if path.is_file() and not is_zip(path) else split_folders(top_folder(path))
    if split is None:
        lacking = "training photos" if use == "train" else "photos"
        choices = f"Give {' or '.join(map(str, folders))} instead, if it has labels. " * (
            bool(folders) and path.is_dir()
        )
        raise MoteError(
            f"{path} holds a data set's splits, but no labelled {lacking}. {choices}"
            + layout_advice(path / "train")
        )
    if len(folders) == 1 and not split.rows and _other_folders(folders[0]):
        raise MoteError(
            f"{folders[0]} may be a class, or one of a data set's splits. If it is a class, move its photos "
            f"out of its sub-folders; if not, give {folders[0]} instead."
        )
    if split.name:
        where = as_given(split.place) if folders else f'the "{split.name}" rows of {path}'
        if use == "test" and split.name == "train":
            log.warning("%s has no other split, so this is measured on its training photos", path)
        log.info("taking %s", where)
        if folders and use == "train":
            _warn_of_other_folders(split.place)
    if not split.rows:
        return _class_folders(split.place)
    classes = classes_in(split.rows)
    warn_of_unlisted(split.every_row)
    return classes


def _class_folders(folder: Path) -> ClassFolders:
    children = class_like(folder)
    # Teachable Machine gives each class's photos as a zip of their own.
    zips = (
        []
        if children
        else [each for each in files_in(folder, ZIP_SUFFIXES) if each.stem.endswith("-samples")]
    )
    if not children and not zips:
        unused = "".join(f", and {each.name} lists no photos with labels" for each in tables_in(folder)[:1])
        raise MoteError(f"{folder} has no class folders{unused}. {layout_advice(Path(as_given(folder)))}")
    if loose := len(files_in(folder, CLASS_SUFFIXES)):
        log.warning(
            "left out %s lying beside the class folders in %s", count(loose, "photo"), as_given(folder)
        )
    if len(children) == 1 and len(class_like(children[0])) > 1 and not files_in(children[0], CLASS_SUFFIXES):
        log.warning(
            "%s is taken as one class. If its folders are the classes, give %s instead.",
            children[0].name,
            as_given(children[0]),
        )
    if len(children) == 1 and (tables := tables_in(folder)):
        log.warning("%s is taken as one class: %s gives no other labels", children[0].name, tables[0].name)
    classes: ClassFolders = {}
    places = set(map(real, children))
    for child in children:
        classes.setdefault(clean_name(child.name), []).extend(files_under(child, CLASS_SUFFIXES, places))
    for each in zips:
        classes.setdefault(clean_name(each.stem.removesuffix("-samples")), []).extend(find_photos(each))
    return dict(sorted(classes.items()))


def _other_folders(split: Path) -> list[str]:
    others = (child for child in class_like(split.parent) if not split_named(child.name))
    return [child.name for child in others if files_in(child, CLASS_SUFFIXES)]


def _warn_of_other_folders(split: Path) -> None:
    if others := _other_folders(split):
        log.warning("only the classes in %s are learned; left out: %s", as_given(split), some(others))


def class_folder(parent: Path, name: str) -> Path:
    """Give the folder that `find_classes` would read as the class `name`."""
    name = clean_name(name)
    if not name or name != name.strip():
        fault = "is empty, or starts or ends with a space"
    elif "/" in name or "\\" in name:
        fault = "has a slash in it"
    elif not is_content(name):
        fault = "would be a hidden or system folder, which training ignores"
    else:
        return parent / name
    raise MoteError(
        f'the class name "{name}" {fault}. Give a name that can be a folder\'s, such as red-apple.'
    )


class PhotoReader:
    """Reads photos one at a time, and names, skips and counts those that it cannot read.

    With `videos`, a video gives its sharp, distinct frames, each with the video's path.
    """

    def __init__(self, *, videos: bool = False) -> None:
        self.skipped = 0
        self._videos = videos

    def read(self, paths: Iterable[Path]) -> Iterator[tuple[Path, Picture]]:
        for path in paths:
            try:
                if self._videos and is_video(path):
                    yield from ((path, frame) for frame in photos_of_clip(path))
                else:
                    yield path, read_image(path)
            except UnreadableImageError as error:
                self.skipped += 1
                log.warning("%s; skipped", as_given(error))

    def report(self) -> None:
        if self.skipped:
            log.warning("skipped %s", count(self.skipped, "unreadable photo"))
