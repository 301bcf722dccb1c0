"""From a folder of class folders to a committed change and its report."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mote_edge.models.store.editing import classes_named, renamings
from mote_edge.models.store.model import Model
from mote_edge.runtime.media.folders import ClassFolders, clean_name, find_classes
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.train.data.checking import ClassPhotos, check_photos
from mote_edge.train.data.held_out import warn_of_photos_in_two_classes
from mote_edge.train.report import Report, make_report
from mote_edge.train.trainer import TrainOptions, training

log = logging.getLogger(__name__)


def add_task(
    folder: Path, images: Path, options: TrainOptions, name: str | None = None, background: Sequence[str] = ()
) -> tuple[Model, Report]:
    """Teach the model in `folder` one task, starting the model if need be."""
    name, marked = None if name is None else clean_name(name), set(map(clean_name, background))
    if name is not None and not name.strip():
        raise MoteError("--task is empty. Give the task a name, or leave the flag out.")
    found = find_classes(images)
    with training(folder, options) as trainer:
        before = trainer.model
        trainer.check(found, name, marked)
        if renamed := renamings(before, found):
            log.warning(
                "the model has renamed %s. A folder of the old name becomes another class, which takes that "
                "name's place in --only and --except. If it is the same product, `train undo`, rename the "
                "folder, and `train extend`",
                renamed,
            )
        classes = _checked(found, images)
        with progress("training", trainer.work(classes)) as advance:
            learned = trainer.learn(classes, name, marked, advance, measured=True)
        return trainer.model, make_report(trainer, before, learned)


def extend_classes(folder: Path, images: Path, options: TrainOptions) -> tuple[Model, Report]:
    """Give more photos to classes that the model in `folder` knows."""
    found = find_classes(images)
    classes_named(Model.open(folder), list(found), "Teach new classes with `mote-edge train add`.")
    with training(folder, options) as trainer:
        before, classes = trainer.model, _checked(found, images)
        with progress("learning", trainer.extending_work(classes)) as advance:
            learned = trainer.extend(classes, advance)
        return trainer.model, make_report(trainer, before, learned)


def _checked(found: ClassFolders, images: Path) -> ClassPhotos:
    photos = check_photos(found, images)
    warn_of_photos_in_two_classes(photos)
    return photos
