"""From a folder of class folders to a committed change and its report."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from mote_edge.models.store.editing import classes_named, renamings
from mote_edge.models.store.history import photos_learned
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import classes_of
from mote_edge.runtime.decisions.report import Report
from mote_edge.runtime.media.folders import ClassFolders, find_classes
from mote_edge.runtime.media.names import clean_name
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.wording import count
from mote_edge.train.data.checking import ClassPhotos, check_photos, without_repeats
from mote_edge.train.data.held_out import warn_of_photos_in_two_classes
from mote_edge.train.report import make_report, nothing_new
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
        classes = _checked(found, images, {})
        trainer.frame(classes)
        with progress("training", trainer.work(classes)) as advance:
            learned = trainer.learn(classes, name, marked, advance, measured=True)
        return trainer.model, make_report(trainer, before, learned)


def extend_classes(folder: Path, images: Path, options: TrainOptions) -> tuple[Model, Report]:
    """Give more photos to classes that the model in `folder` knows."""
    found = find_classes(images)
    classes_named(Model.open(folder), list(found), "Teach new classes with `mote-edge train add`.")
    with training(folder, options) as trainer:
        before = trainer.model
        known = {each.name: photos_learned(before.history, each.id) for each, _ in classes_of(before.tasks)}
        if not (classes := _checked(found, images, known)):
            return before, nothing_new(list(found))
        with progress("learning", trainer.extending_work(classes)) as advance:
            learned = trainer.extend(classes, advance)
        return trainer.model, make_report(trainer, before, learned)


def _checked(found: ClassFolders, images: Path, known: Mapping[str, set[str]]) -> ClassPhotos:
    given = check_photos(found, images)
    warn_of_photos_in_two_classes(given)
    photos = without_repeats(given, known)
    if repeats := sum(map(len, given.values())) - sum(map(len, photos.values())):
        log.info("left out %s, as the same photo counts once in a class", count(repeats, "photo"))
    return photos
