"""Routed experts: a task gets a full one only where its held-out photos show a gain.

Photos from one sitting are much alike, and all look right where other scenes would not. So the held-out ones
are also judged in hard views: turned, and shifted off the centre.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence, Sized
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.recipe import Recipe
from mote_edge.runtime.classes.catalogue import KnownClass, Task
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.encoder.features import Features, join_features
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.types import Integers, Mask
from mote_edge.runtime.system.wording import count
from mote_edge.train.data.checking import ClassPhotos
from mote_edge.train.data.held_out import Split
from mote_edge.train.data.loading import View
from mote_edge.train.fit.adapter import fitting_work, photos_drawn
from mote_edge.train.fitter import Fitter
from mote_edge.train.rows import summarise_class

Rows = tuple[Statistics, Statistics]
"""A task's statistics: from all its photos, and from those that were not held out."""

_VIEWS_AN_EPOCH = 200
_LEAST_PHOTOS = 8
"""Of each class in an epoch, however many classes there are."""
_FEWEST_MISTAKES = 2
_LEAST_ERROR, _LEAST_HARD_ERROR = 0.05, 0.08
_HARD_VIEWS = (0, 1, 3, 5)
"""Of the views that teaching takes."""
_MOST_IN_HARD_VIEWS = 24
"""Photos."""


class _Score(NamedTuple):
    """How well held-out photos and their hard views are told apart, among their own task's classes."""

    right: Mask
    hard: Mask
    log_loss: float

    @classmethod
    def of(
        cls,
        classes: Collection[KnownClass],
        rows: Statistics,
        features: Features,
        labels: Integers,
        hard: Mask,
        *,
        expert: bool,
    ) -> _Score:
        rule = Rule(rejection="class token")
        stats = ClassStatistics.of([Task(0, "", tuple(classes), "own" if expert else None, ())], rows)
        scores = rule.scorer(stats)(features).scores
        chances = rule.confidence(stats).shares(scores)[np.arange(len(labels)), labels]
        return cls(scores.argmax(axis=1) == labels, hard, -np.log(chances + 1e-3).mean())

    @property
    def leaves_room(self) -> bool:
        parts = (self.right[~self.hard], _LEAST_ERROR), (self.right[self.hard], _LEAST_HARD_ERROR)
        return any((~right).sum() >= max(_FEWEST_MISTAKES, least * len(right)) for right, least in parts)

    @property
    def counts(self) -> tuple[int, int]:
        """The right photos, and the right hard views."""
        return int(self.right[~self.hard].sum()), int(self.right[self.hard].sum())

    def beats(self, other: _Score) -> bool:
        """One more right answer could be chance, so the true classes' chances must rise too."""
        return sum(self.counts) > sum(other.counts) and self.log_loss < other.log_loss


def try_expert(
    fitter: Fitter,
    recipe: Recipe,
    known: Sequence[KnownClass],
    classes: ClassPhotos,
    split: Split,
    rows: Rows,
) -> tuple[Adapters | None, Rows, str]:
    """Train an expert if enough held-out photos or hard views are wrong, and keep it if it puts some right.

    Gives the expert or None, the task's statistics, and a sentence for the report.
    """
    if not split.held_out:
        return None, rows, "has prototypes alone: there are too few photos to tell whether an expert helps"
    held_out = [split.held_out.get(each.name, []) for each in known]
    photos, labels = list(chain(*held_out)), np.arange(len(known)).repeat(list(map(len, held_out)))
    extractor, chosen = fitter.extractor, spread(range(len(photos)), _MOST_IN_HARD_VIEWS)
    views = [View(photos[at].path, further=view, even_if_small=True) for at in chosen for view in _HARD_VIEWS]
    labels = np.r_[labels, labels[chosen].repeat(len(_HARD_VIEWS))]
    hard = np.arange(len(labels)) >= len(photos)
    frozen = join_features([extractor.features(photos, None, lambda _: None), extractor.of_views(views)])
    before = _Score.of(known, rows[1], frozen, labels, hard, expert=False)
    measured = (
        f"among its own classes, {before.counts[0]} of {count(len(photos), 'held-out photo')} "
        f"and {before.counts[1]} of {len(views)} turned or shifted views are right"
    )
    if not before.leaves_room:
        return None, rows, f"needs no expert: {measured}"
    recipe, training = _expert_recipe(recipe, split.training.values()), split.training
    work = fitting_work(recipe, training.values())
    with progress("training an expert", work) as advance:
        adapter, _ = fitter.fit(recipe, training, work, advance, extractor.of_experts, from_means=True)
    extract = partial(extractor.under_expert, adapter=adapter, remember=photos)
    summaries = (
        summarise_class(each.id, classes[each.name], extract, recipe, aside)
        for each, aside in zip(known, held_out, strict=True)
    )
    own = map(Statistics.join, zip(*summaries, strict=True))
    whole, spared = (replace(old, expert=new.expert) for old, new in zip(rows, own, strict=True))
    adapted = np.concatenate([extract(photos).experts, extractor.views_under_expert(views, adapter)])
    after = _Score.of(known, spared, frozen._replace(experts=adapted), labels, hard, expert=True)
    measured += f" without it, and {after.counts[0]} and {after.counts[1]} with it"
    if after.beats(before):
        return adapter, (whole, spared), f"has an expert: {measured}"
    return None, rows, f"has prototypes alone, as an expert gained too little: {measured}"


def _expert_recipe(recipe: Recipe, classes: Collection[Sized]) -> Recipe:
    """Give an expert about the same number of views, however few photos its task has."""
    recipe = recipe.changed(
        most_photos=max(_LEAST_PHOTOS, _VIEWS_AN_EPOCH // len(classes)),
        least_crop_area=0.6,
        turn=30.0,
        mirror="yes" if recipe.sampling.mirror == "yes" else "no",
    )
    schedule = replace(
        recipe.schedule,
        epochs=math.ceil(recipe.schedule.epochs * _VIEWS_AN_EPOCH / photos_drawn(recipe, classes)),
        batch_size=max(1, recipe.schedule.batch_size // 2),
        learning_rate=2 * recipe.schedule.learning_rate,
    )
    return replace(recipe, schedule=schedule)
