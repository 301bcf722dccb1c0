"""Finding photos and classes in folders as people hand them over."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from mote_edge.runtime.media.images import PHOTO_SUFFIXES, read_image
from mote_edge.runtime.media.videos import VIDEO_SUFFIXES, is_video, photos_of_clip
from mote_edge.runtime.system.errors import MoteError, UnreadableImageError
from mote_edge.runtime.system.types import Picture
from mote_edge.runtime.system.wording import count, some

log = logging.getLogger(__name__)

ClassFolders = dict[str, list[Path]]
"""Each class's photos, by its name. As found, they may include videos."""

RUN_NAME = re.compile(r"capture-\d{8}-\d{6}(?=-\d)")
"""How the names of the photos from one run of `capture` start."""

_SPLITS = {"train", "test", "val", "valid", "validation", "training", "testing"}
_SYSTEM_FOLDERS = {
    "__MACOSX",
    "__pycache__",
    "@eaDir",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
}
_LONGEST_NAME = 255
_CLASS_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES


def find_photos(folder: Path, suffixes: set[str] = PHOTO_SUFFIXES) -> list[Path]:
    """List the photos in a folder and its sub-folders, with frame2 before frame10."""
    photos: list[Path] = []
    seen: set[Path] = set()
    for parent, folders, files in os.walk(folder, followlinks=True, onerror=_refuse_unlisted):
        real = Path(parent).resolve()
        if real in seen:  # a link back to a folder above
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(filter(_is_content, folders))
        photos += (Path(parent, name) for name in files if _is_wanted(name, suffixes))
    return sorted(photos, key=_natural_order)


def find_classes(folder: Path) -> ClassFolders:
    """List `folder/<class>/*`, sorted by name. A class may come back with no photos."""
    layout = f"Put each class's photos in a folder of its own: {folder / '<class>' / 'photo.jpg'}"
    if not folder.is_dir():
        raise MoteError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}. {layout}")
    children = _class_like(folder)
    if not children:
        raise MoteError(f"{folder} has no class folders. {layout}")
    if splits := _splits_among(children):
        choices = " or ".join(map(str, splits))
        raise MoteError(f"{folder} holds a data set's splits, not class folders. Give {choices} instead.")
    if loose := len(_photos_in(folder)):
        log.warning("left out %s lying beside the class folders in %s", count(loose, "photo"), folder)
    if len(children) == 1 and len(_class_like(children[0])) > 1 and not _photos_in(children[0]):
        log.warning(
            "%s is taken as one class. If its folders are the classes, give %s instead.",
            children[0].name,
            children[0],
        )
    classes: ClassFolders = {}
    for child in children:
        classes.setdefault(clean_name(child.name), []).extend(find_photos(child, _CLASS_SUFFIXES))
    return dict(sorted(classes.items()))


def find_splits(dataset: Path) -> tuple[Path, Path | None]:
    """Give a data set's training folder, and its test folder if any. Bare class folders are for training."""
    children = _class_like(dataset) if dataset.is_dir() else []
    splits = {split.name.lower(): split for split in _splits_among(children)}
    if "train" not in splits:
        return dataset, None
    if others := [child.name for child in children if child not in splits.values() and _photos_in(child)]:
        log.warning("only the classes in %s are learned; left out: %s", splits["train"], some(others))
    return splits["train"], splits.get("test")


def clean_name(name: str) -> str:
    """Spell a name one way, whether a Mac or a PC wrote it."""
    if any(unicodedata.category(character) in ("Cs", "Cc") for character in name):
        raise MoteError(f"the name {name!a} is not valid UTF-8, or has a control character. Rename it.")
    return unicodedata.normalize("NFC", name)


def class_folder(parent: Path, name: str) -> Path:
    """Give the folder that `find_classes` would read as the class `name`."""
    name = clean_name(name)
    if not name or name != name.strip():
        fault = "is empty, or starts or ends with a space"
    elif "/" in name or "\\" in name:
        fault = "has a slash in it"
    elif not _is_content(name):
        fault = "would be a hidden or system folder, which training ignores"
    elif len(name.encode()) > _LONGEST_NAME:
        fault = f"is longer than {_LONGEST_NAME} bytes"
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
                log.warning("%s; skipped", error)

    def report(self) -> None:
        if self.skipped:
            log.warning("skipped %s", count(self.skipped, "unreadable photo"))


def _class_like(folder: Path) -> list[Path]:
    """List the sub-folders, less system ones, models and bundles."""
    children = (child for child in folder.iterdir() if child.is_dir() and _is_content(child.name))
    return sorted(child for child in children if not (child / "manifest.json").exists() or find_photos(child))


def _splits_among(children: list[Path]) -> list[Path]:
    """One class may well be called "train"; a split has company, or holds folders."""
    splits = [child for child in children if child.name.lower() in _SPLITS]
    return splits if len(splits) > 1 or any(map(_class_like, splits)) else []


def _photos_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if _is_wanted(path.name, _CLASS_SUFFIXES) and path.is_file()]


def _is_wanted(name: str, suffixes: set[str]) -> bool:
    return _is_content(name) and Path(name).suffix.lower() in suffixes


def _is_content(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS


def _natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(path)), path


def _refuse_unlisted(error: OSError) -> None:
    raise MoteError(f"cannot list {error.filename}: {error.strerror}. Check its permissions.")
