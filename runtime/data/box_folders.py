"""Folders of photos with boxes, flat or in splits."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from mote_edge.runtime.data.box_files import Marks, is_coco, read_coco, read_names, read_voc, read_yolo
from mote_edge.runtime.data.boxes import Boxed, areas, inside, sizes
from mote_edge.runtime.data.folders import find_photos
from mote_edge.runtime.data.images import PHOTO_SUFFIXES, read_image
from mote_edge.runtime.data.names import clean_name
from mote_edge.runtime.system.errors import MoteError, UnreadableImageError
from mote_edge.runtime.system.types import Floats, Picture
from mote_edge.runtime.system.wording import count, some

log = logging.getLogger(__name__)

_NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "_darknet.labels")
_SUFFIXES = PHOTO_SUFFIXES | {".txt", ".xml", ".json"}
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "valid")
_KINDS = {"images", "jpegimages", "labels", "annotations"}
"""Folders that only keep photos and their boxes apart."""
_SAME_SHAPE = 0.02


class Scene(NamedTuple):
    picture: Picture
    boxes: Floats
    names: list[str]

    def teaching(self, name: str) -> Boxed:
        return Boxed(self.picture, self.boxes, np.array([each == name for each in self.names], bool))


class BoxedPhoto(NamedTuple):
    path: Path
    marks: Marks

    def read(self) -> Scene:
        """Give the upright picture, with its boxes cut to it. Boxes that hold none of it are named."""
        picture, given = read_image(self.path), np.array(self.marks.boxes, float).reshape(-1, 4)
        height, width = picture.shape[:2]
        given = np.nan_to_num(given).clip(-1e9, 1e9) * np.isfinite(given).all(axis=1, keepdims=True)
        given = self._shares(given, width, height) * ([width, height] * 2)
        boxes = inside(given, width, height)
        kept = sizes(boxes).min(axis=1) >= 1
        for lost, fault in ((areas(given) < 1, "of no area"), (areas(given) >= 1, "outside the picture")):
            if number := int((lost & ~kept).sum()):
                log.warning(
                    "%s: left out %s %s", self.path, "a box" if number == 1 else f"{number} boxes", fault
                )
        return Scene(picture, boxes[kept], [self.marks.names[index] for index in np.flatnonzero(kept)])

    def _shares(self, boxes: Floats, width: int, height: int) -> Floats:
        stated, orientation = self.marks.size or (width, height), _orientation(self.path)
        shares = boxes if self.marks.relative else boxes / (stated * 2)
        upright = abs(stated[0] * height / (stated[1] * width) - 1) < _SAME_SHAPE
        if not len(boxes):
            return shares
        if upright:
            if orientation > 1 and not (orientation > 4 and self.marks.size and width != height):
                log.warning(
                    "%s is turned by EXIF: its boxes are taken as drawn on the upright photo", self.path
                )
            return shares
        if orientation > 4 and abs(stated[0] * width / (stated[1] * height) - 1) < _SAME_SHAPE:
            x0, y0, x1, y1 = shares[:, [1, 0, 3, 2]].T  # they were drawn on the pixels as stored
            x0, x1 = (1 - x1, 1 - x0) if orientation in (6, 7) else (x0, x1)
            y0, y1 = (1 - y1, 1 - y0) if orientation in (7, 8) else (y0, y1)
            return np.stack([x0, y0, x1, y1], axis=1)
        raise UnreadableImageError(
            f"{self.path} is {width} x {height}, but its boxes were drawn on {stated[0]:g} x {stated[1]:g}"
        )


def read_scenes(photos: Iterable[BoxedPhoto]) -> Iterator[tuple[Path, Scene]]:
    """Name and skip the photos that cannot be read."""
    for photo in photos:
        try:
            yield photo.path, photo.read()
        except UnreadableImageError as error:
            log.warning("%s; skipped", error)


def find_boxes(folder: Path) -> dict[str, list[BoxedPhoto]]:
    """List the photos that have labels by split: "train", "valid", "test", or "" outside any.

    It is empty for a folder with no boxes in it. A photo whose labels are empty is background.
    """
    files = [path for path in find_photos(folder, _SUFFIXES) if path.is_file()]
    photos = [path for path in files if path.suffix.lower() in PHOTO_SUFFIXES]
    coco = [path for path in files if path.suffix.lower() == ".json" and is_coco(path)]
    found = _from_coco(folder, coco, photos) if coco else _from_label_files(folder, files, photos)
    if found and (bare := [path.name for path in photos if path not in found]):
        log.warning(
            "left out %s with no labels (an empty label file marks background): %s",
            count(len(bare), "photo"),
            some(bare, 3),
        )
    splits = defaultdict(list)
    for path in filter(found.__contains__, photos):
        marks, split = found[path]
        splits[split].append(BoxedPhoto(path, marks._replace(names=list(map(clean_name, marks.names)))))
    return dict(splits)


def boxed_photos(folder: Path, *, testing: bool = False) -> list[BoxedPhoto]:
    """Give the photos to teach from, or to test on."""
    if not folder.is_dir():
        raise MoteError(f"{folder} is not a folder. Give one with photos and their boxes.")
    if not (splits := find_boxes(folder)):
        raise MoteError(
            f"{folder} has no photos with boxes. Give YOLO (images/, labels/ and classes.txt or data.yaml), "
            "COCO (a .json file) or Pascal VOC (an .xml file for each photo)."
        )
    order = ("test", "valid", "", "train") if testing else ("train", "", "valid", "test")
    return next(splits[split] for split in order if split in splits)


def _from_label_files(
    folder: Path, files: Sequence[Path], photos: Sequence[Path]
) -> dict[Path, tuple[Marks, str]]:
    def key(path: Path) -> tuple[str, ...]:
        parts = (part.lower() for part in path.relative_to(folder).parent.parts)
        return *(part for part in parts if part not in _KINDS), clean_name(path.stem)

    @cache
    def names(near: Path) -> dict[int, str]:
        """The list may lie beside the labels, or as far up as beside the split that was given."""
        listed = {path.name.lower(): path for path in near.iterdir() if path.is_file()}
        if name := next(filter(listed.__contains__, _NAME_FILES), None):
            return read_names(listed[name])
        return {} if near == folder.resolve().parent else names(near.parent)

    labels = {key(path): path for kind in (".txt", ".xml") for path in files if path.suffix.lower() == kind}
    found = {}
    for photo in photos:
        if (file := labels.get(key(photo))) is None:
            continue
        if file.suffix.lower() == ".xml":
            marks = read_voc(file)
        elif known := names(folder.resolve() / file.parent.relative_to(folder)):
            marks = read_yolo(file, known)
        elif "labels" in map(str.lower, file.relative_to(folder).parts):
            raise MoteError(
                f"{folder} has YOLO labels but no class names. Add classes.txt, with one on each line."
            )
        else:
            continue  # a caption, say
        found[photo] = marks, _split(photo.relative_to(folder).parent.parts)
    return found


def _from_coco(folder: Path, files: Sequence[Path], photos: Sequence[Path]) -> dict[Path, tuple[Marks, str]]:
    by_name, found = defaultdict(list), {}
    for photo in photos:
        by_name[photo.name].append(photo)
    for file in files:
        missing, split = [], _split([*file.relative_to(folder).parent.parts, *file.stem.split("_")])
        for name, marks in read_coco(file).items():
            ranked = [
                (
                    photo.as_posix().endswith(f"/{name}"),
                    _split(photo.relative_to(folder).parent.parts) == split,
                    file.parent in photo.parents,
                    photo,
                )
                for photo in by_name[name.rpartition("/")[2]]
            ]
            if ranked:
                photo = max(ranked)[-1]
                found[photo] = marks, split or _split(photo.relative_to(folder).parent.parts)
            else:
                missing.append(name)
        if missing:
            log.warning(
                "%s lists photos that are not in %s: %s", file, folder, some([*map(repr, missing)], 3)
            )
    return found


def _split(parts: Sequence[str]) -> str:
    """COCO's own splits end in a year."""
    return next(filter(None, (_SPLITS.get(part.lower().rstrip("0123456789")) for part in parts)), "")


def _orientation(path: Path) -> int:
    with suppress(Exception), Image.open(path) as image:  # each format fails in its own way
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1
