"""Teaching a stream one class from held pictures, unless that costs other classes."""

from dataclasses import dataclass

from mote_edge.runtime.classes.batches import FEWEST_FOR_A_LOOK
from mote_edge.runtime.serving.pipeline import Pipeline
from mote_edge.runtime.serving.teacher import Cost, Teacher
from mote_edge.runtime.store.layer import OTHER, class_name
from mote_edge.runtime.store.object_files import ObjectArrays
from mote_edge.runtime.stream.lessons.held import Held
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.teaching.judging import Addition, make_report
from mote_edge.runtime.teaching.object_photos import Shown, ShownPhotos

_SHEET_COLUMNS = 4


@dataclass(frozen=True)
class Lesson:
    name: str | None
    """None for pictures that show none of the classes."""
    pictures: tuple[Held, ...]
    background: bool = False
    find: bool = False
    """Learn to find it too, by guessed boxes."""


@dataclass(frozen=True)
class Learned:
    label: str | None
    photos: int
    """Those that were new to the class."""
    accuracy: float | None
    alike: tuple[str, ...]
    guesses: Held | None = None
    """A sheet of the boxes that were guessed."""


class Lessons:
    """For one thread, beside the one that labels frames."""

    def __init__(self, model: SharedModel) -> None:
        self._model = model
        self._prepared: dict[tuple[Lesson, str], list[Addition]] = {}
        """The last lesson that was not kept, so that insisting on it runs no picture again."""

    def give(self, lesson: Lesson, *, force: bool) -> Learned | Cost:
        """Keep it and say how it went or, if other classes would suffer, change nothing and say which."""
        with self._model.borrow() as pipeline:
            teacher, key = Teacher(pipeline), (lesson, pipeline.version)
            name = OTHER if lesson.name is None else pipeline.combined.present_name(class_name(lesson.name))
            if key not in self._prepared:
                correction = name in pipeline.combined.classes and len(lesson.pictures) < FEWEST_FOR_A_LOOK
                pictures = (held.picture() for held in lesson.pictures)
                made = teacher.prepare(name, pictures, background=lesson.background, views=not correction)
                self._prepared = {key: list(made)}
            additions = self._prepared[key]
            if additions and not force and ((cost := teacher.cost(additions)).losses or cost.alike):
                return cost
            objects, sheet = _objects(pipeline, name, lesson) if lesson.find and name != OTHER else ({}, None)
            self._model.require(pipeline)
            kept, self._prepared = teacher.keep(additions, objects), {}
            photos = sum(each.batch.photos for each in kept)
            repeated = len(lesson.pictures) - photos
            report = make_report(pipeline.combined, {name: photos}, repeated, kept if name != OTHER else ())
        return Learned(lesson.name and name, photos, report.accuracy, report.confusions.get(name, ()), sheet)


def _objects(pipeline: Pipeline, name: str, lesson: Lesson) -> tuple[dict[str, ObjectArrays], Held | None]:
    tiles = pipeline.finding().tiles
    shown = [Shown.of(held.picture(), tiles) for held in lesson.pictures]
    photos = ShownPhotos({name: shown}, [name] * lesson.background, tiles)
    objects = Teacher(pipeline).prepare_objects(photos)
    return objects, None if (sheet := photos.sheet(_SHEET_COLUMNS)) is None else Held.of(
        sheet, pipeline.bundle.preprocessing
    )
