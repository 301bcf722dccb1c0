"""The shared adapter: a model's first task fits one full expert, on which all later learning builds."""

from collections.abc import Collection, Sized

from mote_edge.models.recipe import Recipe

LEAST_CLASSES = 5
LEAST_PHOTOS = 10
"""A first task needs that many classes of this many photos. With fewer, the adapter would overfit."""

_PHOTOS_AN_EPOCH = 512
_LEAST_PHOTOS_AN_EPOCH = 8
"""Of each class, however many classes there are."""
_COARSE_SIDE, _FASTER = 8, 4
"""On a grid of fewer patches a side, the adapter has more to learn, so it learns this much faster."""


def sharing_recipe(recipe: Recipe, classes: Collection[Sized], side: int) -> Recipe | None:
    """Give the recipe for a first task's shared adapter, or None if it gets none. `side` is in patches."""
    epochs = min(recipe.adapters.shared_epochs, recipe.schedule.epochs)
    if not epochs or sum(len(photos) >= LEAST_PHOTOS for photos in classes) < LEAST_CLASSES:
        return None
    faster = _FASTER if side < _COARSE_SIDE else 1
    return recipe.changed(
        placement="parallel",
        epochs=epochs,
        batch_size=max(1, recipe.schedule.batch_size // 2),
        learning_rate=recipe.schedule.learning_rate * faster,
        least_crop_area=0.6,
        most_photos=max(_LEAST_PHOTOS_AN_EPOCH, _PHOTOS_AN_EPOCH // len(classes)),
    )
