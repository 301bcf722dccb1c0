"""From features to a class's row, once its task's expert is trained or has been gone without."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mote_edge.models.alignment import alignment_rows
from mote_edge.models.recipe import Recipe
from mote_edge.runtime.classes.clusters import pool
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.features import Features, some_images, unit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.fusion import merging_weights
from mote_edge.runtime.system.types import Floats
from mote_edge.train.data.checking import Photo

Further = Callable[[Sequence[Photo]], Sequence[Floats]]
"""From photos to the [photos, views, width] descriptors of their further views, for each pass."""


def summarise_class(
    class_id: int,
    photos: Sequence[Photo],
    extract: Callable[[Sequence[Photo]], Features],
    recipe: Recipe,
    held_out: Sequence[Photo] = (),
    head_row: Floats | None = None,
    further: Further | None = None,
) -> tuple[Statistics, Statistics]:
    """Give the row of all of a class's photos, and the row of those not held out, from one pass."""
    step, aside = recipe.rows.photos_at_once or len(photos), set(held_out)
    whole, spared = [], []
    for start in range(0, len(photos), step):
        part = photos[start : start + step]
        features, views = extract(part), further(part) if further else ()
        whole.append(summarise(class_id, features, recipe, head_row, views))
        kept = np.array([photo not in aside for photo in part])
        if kept.all():
            spared.append(whole[-1])
        elif kept.any():
            views = [each[kept] for each in views]
            spared.append(summarise(class_id, some_images(features, kept), recipe, head_row, views))
    return pool(Statistics.join(whole)), pool(Statistics.join(spared))


def summarise(
    class_id: int, features: Features, recipe: Recipe, head_row: Floats | None, views: Sequence[Floats] = ()
) -> Statistics:
    """Summarise features that come from one expert. `head_row` is the class's row as trained, if it was."""
    statistics = Statistics.of_class(class_id, features, recipe.rows.directions, *map(np.concatenate, views))
    if recipe.rows.alignment_epochs is None:
        return statistics
    row = unit(statistics.expert.means[0]) if head_row is None else head_row
    return replace(statistics, training=alignment_rows(features.experts[:, 0], row))


def merge_experts(features: Features, earlier: ClassStatistics) -> Features:
    """Blend all experts' view of a class that has none of its own into one (MoTE, section 4.4)."""
    weights = merging_weights(features.experts.mean(axis=0), earlier.prototypes, earlier.owner)
    return features._replace(experts=np.einsum("e,iew->iw", weights, features.experts)[:, None])
