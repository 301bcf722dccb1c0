"""From a folder of class folders to a committed change and its report."""

import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from mote_edge.models.store.editing import classes_named, renamings
from mote_edge.models.store.history import photos_learned
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import classes_of
from mote_edge.runtime.data.folders import ClassFolders, find_classes
from mote_edge.runtime.data.names import check_new_name, clean_name
from mote_edge.runtime.data.teaching_photos import BoxedFolder
from mote_edge.runtime.heads.label.report import Report
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.wording import count, some
from mote_edge.train.data.checking import ClassPhotos, check_photos, without_repeats
from mote_edge.train.data.held_out import warn_of_photos_in_two_classes
from mote_edge.train.finding import PhotosToFind, WholePhotos, crops_of, find_summaries, with_found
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
    known = Model.find(folder) if folder.is_dir() else None
    taken = [each.name for each, _ in classes_of(known.tasks)] if known else []
    found, photos = _photos(images, options, marked, taken)
    marked |= photos.background if photos else set()
    for each in found:
        check_new_name(each)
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
        objects = find_summaries(trainer, photos, found, marked, options.tiles)
        with progress("training", trainer.work(classes)) as advance:
            learned = trainer.learn(classes, name, marked, advance, measured=True, objects=objects)
        return trainer.model, with_found(
            make_report(trainer, before, learned), sorted(objects.keys() - marked)
        )


def extend_classes(folder: Path, images: Path, options: TrainOptions) -> tuple[Model, Report]:
    """Give more photos to classes that the model in `folder` knows."""
    model = Model.open(folder)
    background = {each.name for each, _ in classes_of(model.tasks) if each.background}
    found, photos = _photos(images, options, background, ())
    if photos and (new := photos.background - background):
        log.warning(
            "left out the photos with no boxes, as the model has no background class of that name: %s",
            some(sorted(new)),
        )
        found = {name: files for name, files in found.items() if name not in new}
    classes_named(model, list(found), "Teach new classes with `mote-edge train add`.")
    with training(folder, options) as trainer:
        before = trainer.model
        known = {each.name: photos_learned(before.history, each.id) for each, _ in classes_of(before.tasks)}
        classes, objects = (
            _checked(found, images, known),
            find_summaries(trainer, photos, found, background, options.tiles),
        )
        names = sorted(objects.keys() - background)
        if not classes:
            if objects:
                clusters = before.statistics(classes_named(before, list(objects)))
                trainer.model = before.with_clusters(clusters, summaries=objects)
            return trainer.model, with_found(nothing_new(list(found)), names)
        with progress("learning", trainer.extending_work(classes)) as advance:
            learned = trainer.extend(classes, advance, objects)
        return trainer.model, with_found(make_report(trainer, before, learned), names)


def _photos(
    images: Path, options: TrainOptions, background: Collection[str], taken: Collection[str]
) -> tuple[ClassFolders, PhotosToFind | None]:
    if options.find is not False and (boxed := BoxedFolder.find(images, taken=taken)):
        return crops_of(boxed), boxed
    if options.tiles != 1 and not options.find:
        raise MoteError("--tiles does nothing without boxes or --find. Give that too, or leave it out.")
    found = find_classes(images)
    return found, WholePhotos(found, set(background)) if options.find else None


def _checked(found: ClassFolders, images: Path, known: Mapping[str, set[str]]) -> ClassPhotos:
    given = check_photos(found, images)
    warn_of_photos_in_two_classes(given)
    photos = without_repeats(given, known)
    if repeats := sum(map(len, given.values())) - sum(map(len, photos.values())):
        log.info("left out %s, as the same photo counts once in a class", count(repeats, "photo"))
    return photos
