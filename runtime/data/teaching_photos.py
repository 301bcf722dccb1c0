"""Photos as teaching takes them: alone, or with the boxes that people drew."""

import itertools
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from mote_edge.runtime.data.archives import as_given, unpacked
from mote_edge.runtime.data.box_folders import BoxedPhoto, find_boxes, read_scenes
from mote_edge.runtime.data.boxes import centres, sizes
from mote_edge.runtime.data.duplicates import photo_hash
from mote_edge.runtime.data.folders import PhotoReader, find_photos
from mote_edge.runtime.data.images import PHOTO_SUFFIXES
from mote_edge.runtime.data.names import class_name
from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.data.videos import VIDEO_SUFFIXES
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats, Picture

log = logging.getLogger(__name__)

BACKGROUND = "background"
"""The class of the photos whose label files are empty."""
_MARGIN = 1.25
_CROP_SIDE = 448
_TILE_SIDE = 480
_T = TypeVar("_T")


class Photo(NamedTuple):
    """A picture that is given for one class."""

    picture: Picture
    origin: str = ""
    """Its file or its camera."""
    boxes: Floats | None = None
    """Of every thing in it, in pixels. None if it shows just one thing."""
    own: Sequence[bool] = ()
    """Which boxes hold the class. The others hold things too, and so are not background."""
    hash: str | None = None
    """The hash of the original's pixels, if this is a smaller copy."""
    found: Floats | None = None
    """If it corrects finding: the boxes that the device had found in it."""

    @property
    def own_boxes(self) -> Floats:
        return np.empty((0, 4)) if self.boxes is None else self.boxes[np.array(self.own, bool)]


def photos_in(files: Iterable[Path], reader: PhotoReader) -> Iterator[Photo]:
    return (Photo(picture, as_given(path)) for path, picture in reader.read(files))


def hashes_in(paths: Iterable[Path]) -> dict[str, set[str]]:
    """Give the hashes of the pictures in each of some photos, videos or folders."""
    hashes = {}
    for path in paths:
        if not path.exists():
            raise MoteError(f"{path} does not exist. Give the photo's file as it was taught.")
        files = find_photos(path, PHOTO_SUFFIXES | VIDEO_SUFFIXES) if path.is_dir() else [path]
        hashes[str(path)] = {photo_hash(picture) for _, picture in PhotoReader(videos=True).read(files)}
    return hashes


@dataclass(frozen=True)
class BoxedFolder:
    classes: dict[str, list[BoxedPhoto]]
    """The photos in which each class has a box."""
    background: set[str]
    """The class, if any, of the photos that have no box."""

    @classmethod
    def find(
        cls, path: Path, *, only: str | None = None, taken: Collection[str] = ()
    ) -> "BoxedFolder | None":
        """Give None if a folder or a zip has no boxes, or none of the class `only`.

        Its background gets a name that is not `taken`.
        """
        folder = unpacked(path)
        if not (folder.is_dir() and find_photos(folder, {".txt", ".xml", ".json"})):
            return None
        splits = find_boxes(folder)
        photos = next((splits[split] for split in ("train", "", "valid", "test") if split in splits), [])
        names = {class_name(name) for photo in photos for name in photo.marks.names}
        if not photos or (only is not None and only not in names):
            return None
        log.info("%s has boxes, so its things are learned as objects to find", as_given(path))
        free = (BACKGROUND + f"-{number}" * (number > 1) for number in itertools.count(1))
        empty, having = next(e for e in free if e not in {*names, *taken}), dict[str, list[BoxedPhoto]]()
        for photo in photos:
            for name in dict.fromkeys(map(class_name, photo.marks.names)) or [empty]:
                having.setdefault(name, []).append(photo)
        having = {only: having[only]} if only else dict(sorted(having.items()))
        return cls(having, {empty} & set(having))

    def photos(self, name: str, most: int) -> Iterator[Photo]:
        """Read up to `most` of a class's photos, spread over all."""
        for path, scene in read_scenes(spread(self.classes[name], most)):
            own = [class_name(each) == name for each in scene.names]
            if any(own) or name in self.background:
                yield Photo(scene.picture, as_given(path), scene.boxes, own)

    def other_photos(self, is_other: Callable[[str], bool]) -> Iterator[Photo]:
        """Read the photos that box things which are none of the classes. `is_other` tells them by name."""
        names = [name for name in self.classes if name not in self.background and is_other(name)]
        if not names:
            raise MoteError("every box is named as one of the classes. Give the others' boxes another name.")
        photos = {each.path: each for name in names for each in self.classes[name]}
        for path, scene in read_scenes(list(photos.values())):
            if any(own := [class_name(each) in names for each in scene.names]):
                yield Photo(scene.picture, as_given(path), scene.boxes, own)


def reduced(photo: Photo, tiles: int) -> Photo:
    """Shrink a photo to the size at which finding learns from it."""
    small = np.asarray(shrink(photo.picture, tiles * _TILE_SIDE))
    scale = np.tile(np.divide(small.shape[1::-1], photo.picture.shape[1::-1]), 2)
    return photo._replace(picture=small, boxes=None if photo.boxes is None else photo.boxes * scale)


def spread(items: Sequence[_T], most: int) -> list[_T]:
    """Pick up to `most` items, evenly."""
    number = min(len(items), most)
    return [items[index * len(items) // number] for index in range(number)]


def crop(picture: Picture, box: Floats) -> Picture:
    """Cut a square in whose middle a thing lies whole, as in a photo of it alone."""
    side = max(2, round(_MARGIN * float(sizes(box).max())))
    x, y = np.rint(centres(box) - side / 2).astype(int).tolist()
    part = np.asarray(picture[max(y, 0) : y + side, max(x, 0) : x + side])
    top, left = max(-y, 0), max(-x, 0)
    margins = top, side - top - part.shape[0], left, side - left - part.shape[1]
    return shrink(cv2.copyMakeBorder(part, *margins, cv2.BORDER_REPLICATE), _CROP_SIDE)
