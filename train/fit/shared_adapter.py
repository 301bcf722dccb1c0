"""The shared adapter: a model's first task fits one full expert, on which all later learning builds."""

import statistics
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.recipe import Recipe
from mote_edge.train.data.checking import Photo
from mote_edge.train.fit.adapter import fitting_work

LEAST_CLASSES = 5
LEAST_PHOTOS = 10
"""A first task needs that many classes of this many photos. With fewer, the adapter would overfit."""

_PHOTOS_AN_EPOCH = 512
_LEAST_PHOTOS_AN_EPOCH = 8
"""Of each class, however many classes there are."""
_COARSE_SIDE, _MUCH_ENLARGED = 8, 4
"""A grid of fewer patches a side, or a photo that is enlarged so much, is unlike what the backbone knows."""
_FASTER = 4
"""The adapter then has more to learn."""
_LONGER = 3
"""With a teacher. From labels alone, more epochs fit the first task at the cost of later ones."""
_MOST_TEACHER_SIDE = 16


class Sharing(NamedTuple):
    """How a shared adapter is trained."""

    recipe: Recipe
    halved: bool
    """On pictures of half the size. Much enlarged ones would then show it another blur."""
    teacher: int | None
    """The size at which the same weights teach it, if its grid is coarse.

    A coarse grid loses much of what the weights know of all things. A first task's labels bring back only
    what tells its own classes apart, so the adapter also learns the class token of a finer grid.
    """
    work: float
    """In frozen passes."""


def plan_sharing(recipe: Recipe, classes: Collection[Sequence[Photo]], backbone: Backbone) -> Sharing | None:
    """Give None if a first task gets no shared adapter."""
    if sum(len(photos) >= LEAST_PHOTOS for photos in classes) < LEAST_CLASSES:
        return None
    spec, size, coarse = backbone.spec, backbone.preprocessing.size, backbone.side < _COARSE_SIDE
    enlarged = size >= _MUCH_ENLARGED * statistics.median(photo.side for each in classes for photo in each)
    finer = min(_MOST_TEACHER_SIDE * spec.patch, spec.default_size)
    teacher = finer if coarse and 2 * size <= finer else None
    epochs = min(recipe.adapters.shared_epochs * (_LONGER if teacher else 1), recipe.schedule.epochs)
    if not epochs:
        return None
    recipe = recipe.changed(
        placement="parallel",
        epochs=epochs,
        batch_size=max(1, recipe.schedule.batch_size // 2),
        learning_rate=recipe.schedule.learning_rate * (_FASTER if coarse or enlarged else 1),
        least_crop_area=0.6,
        most_photos=max(_LEAST_PHOTOS_AN_EPOCH, _PHOTOS_AN_EPOCH // len(classes)),
    )
    halved = backbone.fits_halved and not enlarged
    return Sharing(recipe, halved, teacher, fitting_work(recipe, classes) / (4 if halved else 1))
