"""The shared adapter: a model's first task fits one full expert, on which all later learning builds."""

import statistics
from collections.abc import Collection, Sequence

from mote_edge.models.backbone.spec import BackboneSpec
from mote_edge.models.recipe import Recipe
from mote_edge.train.data.checking import Photo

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


def sharing_recipe(
    recipe: Recipe, classes: Collection[Sequence[Photo]], spec: BackboneSpec, size: int
) -> Recipe | None:
    """Give the recipe for a first task's shared adapter, or None if it gets none."""
    if sum(len(photos) >= LEAST_PHOTOS for photos in classes) < LEAST_CLASSES:
        return None
    unlike = size // spec.patch < _COARSE_SIDE or are_much_enlarged(classes, size)
    faster, longer = _FASTER if unlike else 1, _LONGER if teacher_size(spec, size) else 1
    if not (epochs := min(recipe.adapters.shared_epochs * longer, recipe.schedule.epochs)):
        return None
    return recipe.changed(
        placement="parallel",
        epochs=epochs,
        batch_size=max(1, recipe.schedule.batch_size // 2),
        learning_rate=recipe.schedule.learning_rate * faster,
        least_crop_area=0.6,
        most_photos=max(_LEAST_PHOTOS_AN_EPOCH, _PHOTOS_AN_EPOCH // len(classes)),
    )


def are_much_enlarged(classes: Collection[Sequence[Photo]], size: int) -> bool:
    """Say whether the backbone sees photos blurred. At half size, the adapter would learn another blur."""
    return size >= _MUCH_ENLARGED * statistics.median(photo.side for photos in classes for photo in photos)


def teacher_size(spec: BackboneSpec, size: int) -> int | None:
    """Give the size at which the same weights teach the adapter of a coarse grid, if this is one.

    A coarse grid loses much of what the weights know of all things. A first task's labels bring back only
    what tells its own classes apart, so the adapter also learns the class token of a finer grid.
    """
    finer = min(_MOST_TEACHER_SIDE * spec.patch, spec.default_size)
    return finer if size // spec.patch < _COARSE_SIDE and 2 * size <= finer else None
