"""Training one task's adapter: which views it sees, in which batches, on which process."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, distributed

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.experts import full_experts, token_experts, untrained_expert
from mote_edge.models.backbone.network import Backbone
from mote_edge.models.recipe import Recipe
from mote_edge.runtime.system.progress import Advance
from mote_edge.runtime.system.types import Floats
from mote_edge.train.compute import Compute
from mote_edge.train.data.augmentation import Augmentation
from mote_edge.train.data.loading import View, pixel_batches
from mote_edge.train.fit.optimiser import Learner, Student

# A token expert's cache of frozen tokens stays within both, however large the task.
CACHE_VIEWS = 384
CACHE_BYTES = 1 << 30

# What one training image costs, in frozen passes. Only the estimate of time left uses these.
_TOKEN_STEP_COST = 8.0  # divided by the number of tokens
_FULL_STEP_COST = 2.3
_STAND_IN = torch.tensor([-1])


@dataclass(frozen=True)
class Lesson:
    """All that one adapter is trained from."""

    recipe: Recipe
    classes: Sequence[Sequence[Path]]
    seed: int
    earlier: Adapters | None = None
    """The model's experts so far."""
    head: Floats | None = None
    """[classes, width]: where the cosine head starts. None is at random."""


class Fitted(NamedTuple):
    adapter: Adapters
    head: Floats
    """[classes, width]"""


def photos_drawn(recipe: Recipe, classes: Collection[Sequence[Path]]) -> int:
    """Count the photos in one round of a task's training."""
    if recipe.most_photos is None:
        return sum(map(len, classes))
    capped = sum(min(len(photos), recipe.most_photos) for photos in classes)
    return len(classes) * math.ceil(capped / len(classes))


def fitting_work(backbone: Backbone, recipe: Recipe, photos: int) -> float:
    """Estimate what `fit_adapter` will report as done, in frozen passes."""
    if recipe.experts == "full":
        return photos * recipe.epochs * _FULL_STEP_COST
    return photos * recipe.views * (1 + recipe.epochs * _token_step_cost(backbone))


def _token_step_cost(backbone: Backbone) -> float:
    return _TOKEN_STEP_COST / backbone.tokens * len(backbone.expert_blocks) / len(backbone.blocks)


def fit_adapter(backbone: Backbone, lesson: Lesson, compute: Compute, advance: Advance) -> Fitted:
    """Train an expert to tell a task's classes apart. Under torchrun, every process calls this at once."""
    with torch.random.fork_rng([compute.device] if compute.device.type == "cuda" else []):
        torch.manual_seed(lesson.seed)
        student = _student(backbone, lesson)
        if len(lesson.classes) == 1 or lesson.recipe.epochs == 0:  # a softmax over one class has no gradient
            advance(fitting_work(backbone, lesson.recipe, photos_drawn(lesson.recipe, lesson.classes)))
        else:
            _Fitting(backbone, lesson, student, compute, advance).run()
    return Fitted(student.adapter.to(torch.device("cpu")), student.head.detach().cpu().numpy())


def _student(backbone: Backbone, lesson: Lesson) -> Student:
    recipe = lesson.recipe
    if recipe.warm_start and lesson.earlier is not None:
        adapter = lesson.earlier.expert(lesson.earlier.experts - 1)
    else:
        adapter = untrained_expert(backbone, recipe.experts, recipe.rank)
    run = token_experts if recipe.experts == "token" else full_experts
    expert = partial(run, backbone, placement=recipe.placement, dropout=recipe.dropout)
    student = Student(expert, adapter, len(lesson.classes), recipe)
    if lesson.head is not None:
        student.head.data = torch.tensor(lesson.head)
    return student


class _Fitting:
    """All processes draw the same batches. Of P processes, each takes every Pth view."""

    def __init__(
        self, backbone: Backbone, lesson: Lesson, student: Student, compute: Compute, advance: Advance
    ) -> None:
        self._backbone, self._recipe, self._compute, self._advance = backbone, lesson.recipe, compute, advance
        together = distributed.is_initialized()
        self._rank, self._ranks = (
            (distributed.get_rank(), distributed.get_world_size()) if together else (0, 1)
        )
        self._order = torch.Generator().manual_seed(lesson.seed)
        torch.manual_seed(lesson.seed + 1 + self._rank)  # for dropout
        recipe, cached = lesson.recipe, lesson.recipe.experts == "token"
        self._views, self._labels = self._shuffled(lesson.classes, recipe.views if cached else recipe.epochs)
        images = len(self._views) * (recipe.epochs if cached else 1)
        self._learner = Learner(student, lesson.earlier, recipe, compute, images)
        self.run = self._fit_token_expert if cached else self._fit_full_expert

    def _shuffled(self, classes: Sequence[Sequence[Path]], each: int) -> tuple[list[View], Tensor]:
        photos = [(path, label) for label, paths in enumerate(classes) for path in paths]
        count = photos_drawn(self._recipe, classes) * each
        if self._recipe.most_photos is None:
            order = self._draw(len(photos), count).tolist()
        else:
            order = self._draw_evenly(list(map(len, classes)), count // len(classes)).tolist()
        seeds = torch.randint(2**62, (len(order),), generator=self._order).tolist()
        crop = Augmentation(self._recipe.least_crop_area, self._recipe.stretch)
        views = [View(photos[index][0], seed, crop) for index, seed in zip(order, seeds, strict=True)]
        return views, torch.tensor([photos[index][1] for index in order])

    def _draw(self, items: int, count: int) -> Tensor:
        """Draw `count` numbers below `items`, going through all of them before any comes again."""
        rounds = [torch.randperm(items, generator=self._order) for _ in range(math.ceil(count / items))]
        return torch.cat(rounds)[:count]

    def _draw_evenly(self, sizes: Sequence[int], count: int) -> Tensor:
        """Draw `count` photos of each class, numbered class after class, and shuffle them all."""
        spans = zip(accumulate(sizes, initial=0), sizes, strict=False)
        drawn = torch.cat([start + self._draw(size, count) for start, size in spans])
        return drawn[torch.randperm(len(drawn), generator=self._order)]

    def _mine(self, numbers: Tensor) -> Tensor:
        return numbers[numbers % self._ranks == self._rank]

    def _pixels(self, views: Sequence[View]) -> Iterator[Tensor]:
        return pixel_batches(views[self._rank :: self._ranks], self._backbone.preprocessing, self._compute)

    def _fit_token_expert(self) -> None:
        """Train on cached frozen tokens. Views that do not all fit take turns, replacing the oldest."""
        backbone, recipe, compute = self._backbone, self._recipe, self._compute
        shape = (sum(backbone.context_rows), backbone.width)
        capacity = min(len(self._views), CACHE_VIEWS, max(1, CACHE_BYTES // (2 * math.prod(shape))))
        # On the host, as a GPU may be small.
        cache = torch.zeros(math.ceil(capacity / self._ranks), *shape, dtype=torch.float16)
        labels = torch.empty(capacity, dtype=self._labels.dtype)
        for start in range(0, len(self._views), capacity):
            views, filled = self._views[start : start + capacity], 0
            for pixels in self._pixels(views):
                with compute.autocast():
                    cache[filled : filled + len(pixels)] = backbone.run(pixels).context
                filled += len(pixels)
                self._advance(len(pixels) * self._ranks)
            labels[: len(views)] = self._labels[start : start + capacity]
            for batch in self._draw(capacity, len(views) * recipe.epochs).split(recipe.batch_size):
                mine = self._mine(batch)
                slots = mine.split(4 * compute.micro_batch)  # a step is much lighter than a pass
                parts = ((cache.index_select(0, each // self._ranks), labels[each]) for each in slots)
                self._learner.step(parts if len(mine) else [(cache[:1], _STAND_IN)], len(batch))
                self._advance(len(batch) * _token_step_cost(backbone))

    def _fit_full_expert(self) -> None:
        """Train through every token, a few images at a time: their activations are 80 MB each at 224 px."""
        images, size = chain.from_iterable(self._pixels(self._views)), self._backbone.preprocessing.size
        blank = torch.zeros(1, size, size, 3, dtype=torch.uint8)
        for batch in torch.arange(len(self._views)).split(self._recipe.batch_size):
            mine = self._mine(batch)
            parts = (
                (torch.stack(list(islice(images, len(each)))), self._labels[each])
                for each in mine.split(self._compute.micro_batch)
            )
            self._learner.step(parts if len(mine) else [(blank, _STAND_IN)], len(batch))
            self._advance(len(batch) * _FULL_STEP_COST)
