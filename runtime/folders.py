"""Finding photos and classes in folders as people hand them over."""

from __future__ import annotations

import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from mote_edge.runtime.arrays import Picture
from mote_edge.runtime.errors import MoteError, UnreadableImageError
from mote_edge.runtime.images import PHOTO_SUFFIXES, read_image
from mote_edge.runtime.wording import count

log = logging.getLogger(__name__)

ClassFolders = dict[str, list[Path]]
"""Each class's photos, by its name."""

_SPLITS = {"train", "test", "val", "valid", "validation"}
_SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def find_photos(folder: Path) -> list[Path]:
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
        paths = (Path(parent, name) for name in files if _is_content(name))
        photos += [path for path in paths if path.suffix.lower() in PHOTO_SUFFIXES]
    return sorted(photos, key=_natural_order)


def find_classes(folder: Path) -> ClassFolders:
    """List `folder/<class>/*`, sorted by name. A class may come back with no photos."""
    layout = f"Put each class's photos in a folder of its own: {folder / '<class>' / 'photo.jpg'}"
    if not folder.is_dir():
        raise MoteError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}. {layout}")
    children = sorted(child for child in folder.iterdir() if child.is_dir() and _is_content(child.name))
    if not children:
        raise MoteError(f"{folder} has no class folders. {layout}")
    splits = [child for child in children if child.name.lower() in _SPLITS]
    # One class may well be called "train"; a split has company, or holds folders.
    if len(splits) > 1 or any(part.is_dir() for split in splits for part in split.iterdir()):
        choices = " or ".join(map(str, splits))
        raise MoteError(f"{folder} holds a data set's splits, not class folders. Give {choices} instead.")
    classes: ClassFolders = {}
    for child in children:
        classes.setdefault(clean_name(child.name), []).extend(find_photos(child))
    return dict(sorted(classes.items()))


def clean_name(name: str) -> str:
    """Spell a name one way, whether a Mac or a PC wrote it."""
    if any(unicodedata.category(character) in ("Cs", "Cc") for character in name):
        raise MoteError(f"the name {name!a} is not valid UTF-8, or has a control character. Rename it.")
    return unicodedata.normalize("NFC", name)


class PhotoReader:
    """Reads photos one at a time, and names, skips and counts those that it cannot read."""

    def __init__(self) -> None:
        self.skipped = 0

    def read(self, paths: Iterable[Path]) -> Iterator[tuple[Path, Picture]]:
        for path in paths:
            try:
                picture = read_image(path)
            except UnreadableImageError as error:
                self.skipped += 1
                log.warning("%s; skipped", error)
            else:
                yield path, picture

    def report(self) -> None:
        if self.skipped:
            log.warning("skipped %s", count(self.skipped, "unreadable photo"))


def _is_content(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS


def _natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(path)), path


def _refuse_unlisted(error: OSError) -> None:
    raise MoteError(f"cannot list {error.filename}: {error.strerror}. Check its permissions.")
