"""Teaching a model's classes to be found."""

import hashlib
import logging
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mote_edge.models.backbone.cnn_network import boxes_pass
from mote_edge.models.backbone.network import Network
from mote_edge.models.store.model import Summaries
from mote_edge.runtime.classes.catalogue import classes_of
from mote_edge.runtime.classes.examples import FIND
from mote_edge.runtime.data.folders import ClassFolders, PhotoReader
from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.teaching_photos import BoxedFolder, Photo, crop, photos_in, reduced, spread
from mote_edge.runtime.heads.find.learning import Guesses, with_boxes
from mote_edge.runtime.heads.find.passes import CLOSE_SIDE, DENSE_SIDE, Passes
from mote_edge.runtime.heads.find.statistics import MOST_PICTURES, object_statistics
from mote_edge.runtime.heads.find.summaries import ObjectArrays
from mote_edge.runtime.heads.label.report import Report
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.scratch import scratch_folder
from mote_edge.runtime.system.types import Picture
from mote_edge.runtime.system.wording import some
from mote_edge.train.trainer import Trainer

log = logging.getLogger(__name__)

_CROPS = 100
"""Of a class, from photos with boxes."""


@dataclass(frozen=True)
class WholePhotos:
    """Class folders, whose photos each show one thing."""

    classes: ClassFolders
    background: set[str]

    def photos(self, name: str, most: int) -> Iterator[Photo]:
        files, reader = spread(self.classes[name], most), PhotoReader(videos=True)
        for file in files:
            yield from spread(list(photos_in([file], reader)), most // len(files))


PhotosToFind = BoxedFolder | WholePhotos


def crops_of(boxed: BoxedFolder) -> ClassFolders:
    """Write the boxes' crops to temporary files, from which the classes learn their labels."""
    folder, classes = Path(tempfile.mkdtemp(prefix="crops-", dir=scratch_folder())), ClassFolders()
    with progress("reading the boxes", len(boxed.classes)) as advance:
        for place, (name, given) in enumerate(boxed.classes.items()):
            files = [each.path for each in given] if name in boxed.background else []
            for number, photo in enumerate(() if files else boxed.photos(name, _CROPS)):
                for box in spread(list(photo.own_boxes), 1 + 2 * _CROPS // min(len(given), _CROPS)):
                    # One photo's crops share a stem, so that they are held out together.
                    files.append(folder / f"{len(files)}-{place}" / f"{number}.jpg")
                    files[-1].parent.mkdir(exist_ok=True)
                    files[-1].write_bytes(as_jpeg(crop(photo.picture, box)))
            classes[name] = spread(files, _CROPS)
            advance(1)
    if not any(classes.values()):
        raise MoteError("none of the boxes could be used. Mend those that are named above.")
    if lost := [name for name, files in classes.items() if not files]:
        log.warning("left out %s, of which no box could be used", some(lost))
    return {name: files for name, files in classes.items() if files}


def find_summaries(
    trainer: Trainer,
    photos: PhotosToFind | None,
    names: Collection[str],
    background: Collection[str],
    tiles: int,
) -> Summaries:
    """Learn where the things of some classes are, from the pictures that they have not had."""
    if photos is None:
        return {}
    model, device = trainer.model, trainer.compute.device
    dense, close = (Network(trainer.backbone.plain(side)).to(device) for side in (DENSE_SIDE, CLOSE_SIDE))
    dense_size, close_size = (each.backbone.preprocessing.size for each in (dense, close))
    cnn = partial(boxes_pass, trainer.backbone, device) if trainer.backbone.cnn else None
    passes = Passes(dense.dense, dense_size, close.close, close_size, cnn)
    stored = {
        known.name: model.summary(known, FIND) for known, _ in classes_of(model.tasks) if known.name in names
    }
    summaries, empty, guesses = {}, list[Picture](), Guesses()
    with progress("learning to find them", len(names)) as advance:
        for name in sorted(names, key=lambda name: name not in background):
            given = {_key(each, tiles): reduced(each, tiles) for each in photos.photos(name, MOST_PICTURES)}
            if name in background:
                empty += [given[key].picture for key in sorted(given)]
            seen = ObjectArrays.from_arrays(earlier).hashes if (earlier := stored.get(name)) else frozenset()
            if new := sorted(given.keys() - seen):
                scene = None if name in background else empty
                boxed = with_boxes(name, [given[key] for key in new], passes, scene, guesses)
                learned = object_statistics(boxed, passes, tiles)
                summaries[name] = {
                    FIND: ObjectArrays(learned, model.backbone.sha256, tiles, frozenset(new)).to_arrays()
                }
            advance(1)
    guesses.show()
    return summaries


def with_found(report: Report, names: Sequence[str]) -> Report:
    """Add to a report that some classes were taught to be found."""
    lines = [line for line in str(report).splitlines() if not line.startswith("nothing changed")]
    return replace(report, _lines=(*lines, f"learned to find {some(names)}")) if names else report


def _key(photo: Photo, tiles: int) -> int:
    """Hash a photo with its boxes. Models store these, so the recipe must not change."""
    pixels = int.from_bytes(hashlib.sha256(np.ascontiguousarray(photo.picture).data).digest()[:8], "little")
    own = None if photo.boxes is None else sorted(np.rint(photo.own_boxes).astype(int).tolist())
    return int.from_bytes(hashlib.sha256(repr((pixels, tiles, own)).encode()).digest()[:8], "little")
