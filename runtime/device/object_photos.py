"""Photos that teach a device to find things: with boxes as people drew them, or with guessed ones."""

import hashlib
import itertools
import logging
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mote_edge.runtime.data.archives import as_given, unpacked
from mote_edge.runtime.data.box_folders import BoxedPhoto, find_boxes, read_scenes
from mote_edge.runtime.data.boxes import Boxed, centres, sizes
from mote_edge.runtime.data.folders import ClassFolders, PhotoReader, find_photos
from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.data.sheets import contact_sheet, thumbnail
from mote_edge.runtime.device.learning import picture_hash
from mote_edge.runtime.heads.find.guessing import guess_boxes
from mote_edge.runtime.heads.find.passes import Passes
from mote_edge.runtime.heads.find.statistics import MOST_PICTURES, evenly, object_statistics
from mote_edge.runtime.package.layer import class_name
from mote_edge.runtime.package.object_files import ObjectArrays
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.scratch import scratch_folder
from mote_edge.runtime.system.types import Floats, Picture
from mote_edge.runtime.system.wording import count, some

log = logging.getLogger(__name__)

BACKGROUND = "background"
"""The class of the photos whose label files are empty."""
SHEET = Path("guessed-boxes.jpg")
_MARGIN = 1.25
_CROP_SIDE = 448
_TILE_SIDE = 640
_EMPTY_PICTURES = 4
_ON_A_SHEET = 600


class Shown(NamedTuple):
    """A picture of a class. With no boxes it shows one thing, whose box is to be guessed."""

    key: int
    picture: Picture
    boxes: Floats | None = None
    own: Sequence[bool] = ()

    @classmethod
    def of(
        cls, picture: Picture, tiles: int, boxes: Floats | None = None, own: Sequence[bool] = ()
    ) -> "Shown":
        """Shrink a large photo, since a class's wait in memory."""
        mine = None if boxes is None else sorted(np.rint(boxes[np.array(own, bool)]).astype(int).tolist())
        digest = hashlib.sha256(repr((picture_hash(picture), tiles, mine)).encode()).digest()
        small = np.asarray(shrink(picture, tiles * _TILE_SIDE))
        scale = np.tile(np.divide(small.shape[1::-1], picture.shape[1::-1]), 2)
        return cls(int.from_bytes(digest[:8], "little"), small, None if boxes is None else boxes * scale, own)

    def boxed(self, guessed: Floats | None = None) -> Boxed:
        if self.boxes is None:
            return Boxed(self.picture, np.reshape(np.asarray(guessed), (1, 4)), np.ones(1, bool))
        return Boxed(self.picture, self.boxes, np.array(self.own, bool))


class ObjectPhotos:
    """Class folders, whose photos each show one thing."""

    def __init__(self, classes: ClassFolders, background: Collection[str], tiles: int = 1) -> None:
        self.classes, self.background, self.tiles = classes, set(background), tiles
        """`classes` has the files from which the rows are learned."""
        self.empty: Sequence[Picture] = ()
        """Pictures of the empty scene that were taught before."""
        self._guesses: list[Picture] = []

    def learn(
        self, passes: Passes, backbone: str, seen: Mapping[str, Collection[int]]
    ) -> Iterator[tuple[str, ObjectArrays]]:
        """Give the arrays of each class that has pictures beside those `seen`."""
        with progress("learning to find them", len(self.classes)) as advance:
            for name in sorted(self.classes, key=lambda name: name not in self.background):
                shown = {each.key: each for each in self._shown(name)}
                if name in self.background:
                    self.empty = [*(shown[key].picture for key in sorted(shown)), *self.empty]
                if new := [shown[key] for key in sorted(shown.keys() - set(seen.get(name, ())))]:
                    statistics = object_statistics(self._boxed(name, new, passes), passes, self.tiles)
                    yield name, ObjectArrays(statistics, backbone, self.tiles, frozenset(e.key for e in new))
                advance(1)

    def sheet(self, columns: int = 10) -> Picture | None:
        """Draw the boxes that `learn` guessed, if any."""
        picked = [self._guesses[index] for index in evenly(len(self._guesses), _ON_A_SHEET)]
        return contact_sheet(picked, columns) if picked else None

    def show_guesses(self) -> None:
        if (sheet := self.sheet()) is None:
            return
        try:
            SHEET.write_bytes(as_jpeg(sheet))
        except OSError as error:
            log.warning("cannot show the guessed boxes in %s: %s", SHEET, error.strerror)
        else:
            log.warning("guessed the box in %s: check them in %s", count(len(self._guesses), "photo"), SHEET)

    def _shown(self, name: str) -> list[Shown]:
        files, reader = self.classes[name], PhotoReader(videos=True)
        files = [files[index] for index in evenly(len(files), MOST_PICTURES)]
        boxes, shown = np.empty((0, 4)) if name in self.background else None, []
        for file in files:
            frames = [Shown.of(picture, self.tiles, boxes) for _, picture in reader.read([file])]
            shown += [frames[index] for index in evenly(len(frames), MOST_PICTURES // len(files))]
        return shown

    def _boxed(self, name: str, shown: Sequence[Shown], passes: Passes) -> list[Boxed]:
        if shown[0].boxes is not None:
            return [each.boxed() for each in shown]
        boxes = guess_boxes([each.picture for each in shown], passes, self.empty[:_EMPTY_PICTURES])
        self._guesses += [thumbnail(each.picture, box, name) for each, box in zip(shown, boxes, strict=True)]
        return list(map(Shown.boxed, shown, boxes))


class ShownPhotos(ObjectPhotos):
    """Pictures in memory."""

    def __init__(self, shown: Mapping[str, list[Shown]], background: Collection[str], tiles: int) -> None:
        super().__init__({name: [] for name in shown}, background, tiles)
        self._given = shown

    def _shown(self, name: str) -> list[Shown]:
        shown = [self._given[name][index] for index in evenly(len(self._given[name]), MOST_PICTURES)]
        empty = name in self.background
        return [
            each._replace(boxes=np.empty((0, 4))) if empty and each.boxes is None else each for each in shown
        ]


class BoxedPhotos(ObjectPhotos):
    """Photos with boxes. The rows of their classes are learned from crops, up to `crops` of each."""

    def __init__(
        self, photos: Sequence[BoxedPhoto], crops: int, tiles: int, empty: str, only: str | None
    ) -> None:
        having: dict[str, list[BoxedPhoto]] = {}
        for photo in photos:
            for name in dict.fromkeys(map(class_name, photo.marks.names)) or [empty]:
                having.setdefault(name, []).append(photo)
        having = {only: having[only]} if only else dict(sorted(having.items()))
        boxed = {class_name(name) for photo in photos for name in photo.marks.names}
        super().__init__({name: [] for name in having}, ({empty} - boxed) & set(having), tiles)
        wanted = {
            name: {each[index].path for index in evenly(len(each), max(crops, MOST_PICTURES))}
            for name, each in having.items()
        }
        chosen, by_path = set[Path]().union(*wanted.values()), {photo.path: photo for photo in photos}
        self._scenes: dict[str, list[tuple[BoxedPhoto, Floats, list[bool]]]] = {name: [] for name in having}
        folder = Path(tempfile.mkdtemp(prefix="crops-", dir=scratch_folder()))
        with progress("reading the boxes", len(chosen)) as advance:
            for number, (path, scene) in enumerate(read_scenes(e for e in photos if e.path in chosen)):
                for name in (name for name in having if path in wanted[name]):
                    own = [class_name(each) == name for each in scene.names]
                    if any(own) or name in self.background:
                        self._scenes[name].append((by_path[path], scene.boxes, own))
                    boxes = scene.boxes[np.array(own, bool)]
                    if name in self.background:
                        self.classes[name].append(path)
                    for place in evenly(len(boxes), 1 + 2 * crops // len(wanted[name])):
                        # One photo's crops share a stem, so that they are held out together.
                        file = (
                            folder / f"{len(self.classes[name])}-{list(having).index(name)}" / f"{number}.jpg"
                        )
                        file.parent.mkdir(exist_ok=True)
                        file.write_bytes(as_jpeg(crop(scene.picture, boxes[place])))
                        self.classes[name].append(file)
                advance(1)
        if lost := [name for name, files in self.classes.items() if not files]:
            log.warning("left out %s, of which no box could be used", some(lost))
        self.classes = {
            name: [files[index] for index in evenly(len(files), crops)]
            for name, files in self.classes.items()
            if files
        }
        self.background &= set(self.classes)
        if not self.classes:
            raise MoteError("none of the boxes could be used. Mend those that are named above.")

    def _shown(self, name: str) -> list[Shown]:
        scenes = self._scenes[name]
        picked = (scenes[index] for index in evenly(len(scenes), MOST_PICTURES))
        return [Shown.of(photo.read().picture, self.tiles, boxes, own) for photo, boxes, own in picked]


def photos_with_boxes(
    path: Path, crops: int, tiles: int = 1, *, only: str | None = None, taken: Collection[str] = ()
) -> BoxedPhotos | None:
    """Read a folder or a zip, if it has boxes (of the class `only`). Its background gets no name that is
    `taken`."""
    folder = unpacked(path)
    if not (folder.is_dir() and find_photos(folder, {".txt", ".xml", ".json"})):
        return None
    if not (photos := split_of(find_boxes(folder))):
        return None
    names = {class_name(name) for photo in photos for name in photo.marks.names}
    if only is not None and only not in names:
        return None
    log.info("%s has boxes, so its things are learned as objects to find", as_given(path))
    free = (BACKGROUND + f"-{number}" * (number > 1) for number in itertools.count(1))
    return BoxedPhotos(photos, crops, tiles, next(e for e in free if e not in {*names, *taken}), only)


def split_of(splits: Mapping[str, list[BoxedPhoto]]) -> list[BoxedPhoto]:
    return next((splits[split] for split in ("train", "", "valid", "test") if split in splits), [])


def crop(picture: Picture, box: Floats) -> Picture:
    """Cut a square in whose middle a thing lies whole, as in a photo of it alone."""
    side = max(2, round(_MARGIN * float(sizes(box).max())))
    x, y = np.rint(centres(box) - side / 2).astype(int).tolist()
    part = np.asarray(picture[max(y, 0) : y + side, max(x, 0) : x + side])
    top, left = max(-y, 0), max(-x, 0)
    margins = top, side - top - part.shape[0], left, side - left - part.shape[1]
    return shrink(cv2.copyMakeBorder(part, *margins, cv2.BORDER_REPLICATE), _CROP_SIDE)
