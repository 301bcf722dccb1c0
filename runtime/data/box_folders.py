"""Finding the photos of a folder that have boxes, and the split of each."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from mote_edge.runtime.data.box_formats.coco import coco_files, read_coco
from mote_edge.runtime.data.box_formats.labelme import read_labelme
from mote_edge.runtime.data.box_formats.marks import LARGEST_JSON, Marks, parsing, read_text
from mote_edge.runtime.data.box_formats.voc import read_voc, refuse_cvat
from mote_edge.runtime.data.box_formats.yolo import NAME_FILES, Classes, read_classes, read_yolo
from mote_edge.runtime.data.folders import find_photos
from mote_edge.runtime.data.images import PHOTO_SUFFIXES
from mote_edge.runtime.data.labelled import usual_spellings
from mote_edge.runtime.data.names import folded, split_named
from mote_edge.runtime.data.scenes import BoxedPhoto as BoxedPhoto
from mote_edge.runtime.data.scenes import Scene as Scene
from mote_edge.runtime.system.errors import MoteError, UnreadableImageError
from mote_edge.runtime.system.wording import count, some

log = logging.getLogger(__name__)

_SUFFIXES = PHOTO_SUFFIXES | {".txt", ".xml", ".json"}
_KINDS = {"images", "jpegimages", "labels", "annotations"}
"""Folders that only keep photos and their boxes apart."""
_OTHER_TASKS = re.compile(r"(^|/)(segmentation(class|object)|panoptic_.+|imagesets/(?!main).+)$")
"""Folders in which VOC and COCO keep masks, and the lists of tasks without boxes."""
_LISTS = {"default": "", "trainval": "train", "test": "test", "valid": "valid", "train": "train"}
"""The split that a list of photos gives, by its name. Of two that name a photo, the later one holds."""

_Found = dict[Path, tuple[Marks, str]]
"""Each photo's boxes and split."""


def read_scenes(photos: Iterable[BoxedPhoto]) -> Iterator[tuple[Path, Scene]]:
    """Read photos with their boxes. Those that cannot be read are named and skipped."""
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
    files = [e for e in files if not _OTHER_TASKS.search("/".join(_folders(folder, e)))]
    photos = _Photos(folder, [path for path in files if path.suffix.lower() in PHOTO_SUFFIXES])
    found = _from_coco(photos, coco_files([path for path in files if path.suffix.lower() == ".json"]))
    if not found and (found := _from_label_files(photos, files)):
        _follow_lists(photos, files, found)
    if not found:
        for file in (path for path in files if path.suffix.lower() == ".xml"):
            refuse_cvat(file)
        return {}
    crowded = [path for path, (marks, _) in found.items() if marks.crowds and not marks.boxes]
    _warn_of([e for e in photos.paths if e not in found], "no labels (an empty label file marks background)")
    _warn_of(crowded, "only crowds")
    for path in crowded:
        del found[path]
    splits = defaultdict(list)
    spelled = usual_spellings(Counter(name for marks, _ in found.values() for name in marks.names))
    for path in filter(found.__contains__, photos.paths):
        marks, split = found[path]
        marks.names = [spelled[name] for name in marks.names]
        splits[split].append(BoxedPhoto(path, marks))
    if "train" in splits:
        _warn_of([each.path for each in splits.get("", ())], "no split, beside a training split")
    return dict(splits)


def boxed_photos(folder: Path, *, testing: bool = False) -> list[BoxedPhoto]:
    """Give the photos to teach from, or to test on."""
    if not folder.is_dir():
        raise MoteError(f"{folder} is not a folder. Give one with photos and their boxes.")
    if not (splits := find_boxes(folder)):
        raise MoteError(
            f"{folder} has no photos with boxes. Give YOLO (images/, labels/ and classes.txt or data.yaml), "
            "COCO (a .json file), Pascal VOC (an .xml file for each photo) or labelme (a .json for each)."
        )
    order = ("test", "valid", "", "train") if testing else ("train", "", "valid", "test")
    return next(splits[split] for split in order if split in splits)


class _Photos:
    """A folder's photos, to be found as files name them: by a name, or by a path on another machine."""

    def __init__(self, folder: Path, paths: Sequence[Path]) -> None:
        self.folder, self.paths = folder, paths
        self._by_name = defaultdict(list)
        for path in paths:
            for name in (path.name, path.stem):
                self._by_name[folded(name)].append(path)

    def find(self, given: str, file: Path, split: str) -> Path | None:
        """Give the photo that `file` means. Of several of one name, the nearest to it is taken."""
        parts = given.replace("\\", "/").split("/")

        def nearness(photo: Path) -> tuple[int, bool, bool]:
            same = [a == b for a, b in zip(photo.parts[-2::-1], parts[-2::-1], strict=False)]
            in_common = [*same, False].index(False)
            return in_common, self.split_of(photo) == split, file.parent in photo.parents

        named = self._by_name.get(folded(parts[-1]), [])
        exact = [photo for photo in named if parts[-1] in (photo.name, photo.stem)]
        return max(exact or named, key=lambda photo: (nearness(photo), -len(photo.parts)), default=None)

    def split_of(self, path: Path) -> str:
        return _split(_folders(self.folder, path))


def _from_coco(photos: _Photos, files: Sequence[Path]) -> _Found:
    found: _Found = {}
    for file in files:
        missing, split = [], photos.split_of(file) or _split(file.stem.split("_"))
        for name, marks in read_coco(file).items():
            if (photo := photos.find(str(name), file, split)) is None:
                missing.append(repr(name))
            elif photo not in found or len(marks.boxes) > len(found[photo][0].boxes):
                found[photo] = marks, split or photos.split_of(photo)
        if missing:
            log.warning("%s lists photos that are not in %s: %s", file, photos.folder, some(missing, 3))
    return found


def _from_label_files(photos: _Photos, files: Sequence[Path]) -> _Found:
    folder = photos.folder

    def key(path: Path) -> tuple[str, ...]:
        return *(part for part in _folders(folder, path) if part not in _KINDS), folded(path.stem)

    @cache
    def classes(near: Path) -> Classes:
        """Find the class names in this folder or a parent, as far up as the given folder's."""
        listed = {path.name.lower(): path for path in near.iterdir() if path.is_file()}
        if name := next(filter(listed.__contains__, NAME_FILES), None):
            return read_classes(listed[name])
        return Classes({}) if near == folder.resolve().parent else classes(near.parent)

    def read(file: Path) -> Marks | None:
        if file.suffix.lower() != ".txt":
            return read_voc(file) if file.suffix.lower() == ".xml" else read_labelme(file)
        if (known := classes(folder.resolve() / file.parent.relative_to(folder))).names:
            return read_yolo(file, known)
        if "labels" in _folders(folder, file):
            raise MoteError(
                f"{folder} has YOLO labels but no class names. Add classes.txt, with one on each line."
            )
        return None  # a caption, say

    labels, found = defaultdict(list), {}
    for kind in (".xml", ".txt", ".json"):
        for file in (file for file in files if file.suffix.lower() == kind):
            labels[key(file)].append(file)
    for photo in photos.paths:
        beside = sorted(labels.get(key(photo), []), key=lambda file: file.stem != photo.stem)
        if marks := next(filter(None, map(read, beside)), None):
            found[photo] = marks, photos.split_of(photo)
    # labelme also writes a file with no shapes for a photo that was only given flags.
    flags_only = all(marks.upright and not marks.boxes for marks, _ in found.values())
    return {} if flags_only else found


def _follow_lists(photos: _Photos, files: Sequence[Path], found: _Found) -> None:
    """Take the splits from lists such as `train.txt`. A listed photo that has no label file is background."""
    stems = {photo.stem for photo in photos.paths}
    texts = [file for file in files if file.suffix.lower() == ".txt" and file.stem not in stems]
    for name, split in _LISTS.items():
        for file in (e for e in texts if (_split([e.stem]) or e.stem.lower()) == name):
            with parsing(file, "a list of photos"):
                lines = read_text(file, LARGEST_JSON).splitlines()
            listed = [photo for line in lines if (photo := photos.find(line.strip(), file, split))]
            if any(photo in found and found[photo][0].boxes for photo in listed):  # else nobody labelled them
                found |= {photo: (Marks(), split) for photo in listed if photo not in found}
            found |= {e: (found[e][0], split or found[e][1]) for e in listed if e in found}


def _folders(folder: Path, path: Path) -> list[str]:
    return [part.lower() for part in path.relative_to(folder).parent.parts]


def _split(names: Sequence[str]) -> str:
    """Give the first split that a name stands for, as `train2017` and `obj_train_data` do."""
    bare = (re.sub(r"^(obj|autosplit)_|\d+$", "", name) for name in names)
    return next(filter(None, map(split_named, bare)), "")


def _warn_of(photos: Sequence[Path], fault: str) -> None:
    if photos:
        names = some([path.name for path in photos], 3)
        log.warning("left out %s with %s: %s", count(len(photos), "photo"), fault, names)
