"""Teaching a stream one class from held pictures, unless that costs other classes."""

from dataclasses import dataclass

from mote_edge.runtime.classes.batches import FEWEST_FOR_A_CLUSTER
from mote_edge.runtime.device.judging import Addition, make_report
from mote_edge.runtime.device.object_photos import Shown, ShownPhotos
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.device.teacher import Cost, Teacher
from mote_edge.runtime.package.layer import OTHER, class_name
from mote_edge.runtime.package.object_files import ObjectArrays
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.stream.teaching.held import Held

_SHEET_COLUMNS = 4


@dataclass(frozen=True)
class Examples:
    """Held pictures of one class."""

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


class StreamTeacher:
    """For one thread, beside the one that labels frames."""

    def __init__(self, model: SharedModel) -> None:
        self._model = model
        self._prepared: dict[tuple[Examples, str], list[Addition]] = {}
        """The last examples that were refused, so that forcing them runs no picture again."""

    def teach(self, examples: Examples, *, force: bool) -> Learned | Cost:
        """Keep them and say how it went or, if other classes would suffer, change nothing and say which."""
        with self._model.borrow() as pipeline:
            other = examples.name is None
            name = (
                OTHER if examples.name is None else pipeline.combined.present_name(class_name(examples.name))
            )
            teacher, additions = Teacher(pipeline), self._prepare(pipeline, name, examples)
            if additions and not force:
                cost = teacher.cost(additions)
                if cost.losses or cost.alike:
                    return cost
            objects, sheet = _objects(pipeline, name, examples) if examples.find and not other else ({}, None)
            self._model.require(pipeline)
            kept = teacher.keep(additions, objects)
            self._prepared = {}
            photos = sum(each.batch.photos for each in kept)
            repeated = len(examples.pictures) - photos
            report = make_report(pipeline.combined, {name: photos}, repeated, () if other else kept)
        return Learned(
            None if other else name, photos, report.accuracy, report.confusions.get(name, ()), sheet
        )

    def _prepare(self, pipeline: Pipeline, name: str, examples: Examples) -> list[Addition]:
        key = examples, pipeline.version
        if key not in self._prepared:
            correction = name in pipeline.combined.classes and len(examples.pictures) < FEWEST_FOR_A_CLUSTER
            pictures = (held.picture() for held in examples.pictures)
            made = Teacher(pipeline).prepare(
                name, pictures, background=examples.background, views=not correction
            )
            self._prepared = {key: list(made)}
        return self._prepared[key]


def _objects(
    pipeline: Pipeline, name: str, examples: Examples
) -> tuple[dict[str, ObjectArrays], Held | None]:
    tiles = pipeline.finding().tiles
    shown = [Shown.of(held.picture(), tiles) for held in examples.pictures]
    photos = ShownPhotos({name: shown}, [name] if examples.background else [], tiles)
    objects = Teacher(pipeline).prepare_objects(photos)
    sheet = photos.sheet(_SHEET_COLUMNS)
    return objects, None if sheet is None else Held.of(sheet, pipeline.bundle.preprocessing)
