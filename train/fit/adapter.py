"""Training one task's adapter: which views it sees, in which batches, on which process."""

import math
from collections.abc import Collection, Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed

from mote_edge.models.backbone.adapters import Adapters, ExpertKind
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.network import Experts, Network
from mote_edge.models.recipe import Recipe
from mote_edge.runtime.system.progress import Advance
from mote_edge.runtime.system.types import Floats
from mote_edge.train.compute import Compute
from mote_edge.train.data.augmentation import Augmentation
from mote_edge.train.data.loading import Loader, View
from mote_edge.train.fit.loss import CosineLoss
from mote_edge.train.fit.optimiser import Optimiser

# A token expert's cache of frozen tokens stays within both, however large the task.
CACHE_VIEWS = 384
CACHE_BYTES = 1 << 30

# What one training image costs, in frozen passes. Only the estimate of time left uses these.
_TOKEN_STEP_COST = 8.0  # divided by the number of tokens
_FULL_STEP_COST = 2.3
_STAND_IN = torch.tensor([-1])


@dataclass(frozen=True)
class FitJob:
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


def photos_drawn(recipe: Recipe, classes: Collection[Sized]) -> int:
    """Count the photos in one round of a task's training."""
    if recipe.sampling.most_photos is None:
        return sum(map(len, classes))
    capped = sum(min(len(photos), recipe.sampling.most_photos) for photos in classes)
    return len(classes) * math.ceil(capped / len(classes))


def fitting_work(backbone: Backbone, recipe: Recipe, photos: int) -> float:
    """Estimate what `fit_adapter` will report as done, in frozen passes."""
    if recipe.adapters.experts == "full":
        return photos * recipe.schedule.epochs * _FULL_STEP_COST
    return photos * recipe.sampling.views * (1 + recipe.schedule.epochs * _token_step_cost(backbone))


def _token_step_cost(backbone: Backbone) -> float:
    return _TOKEN_STEP_COST / backbone.tokens * len(backbone.expert_blocks("token")) / backbone.depth


def fit_adapter(network: Network, loader: Loader, job: FitJob, compute: Compute, advance: Advance) -> Fitted:
    """Train an expert to tell a task's classes apart. Under torchrun, every process calls this at once."""
    recipe, settings = job.recipe, job.recipe.adapters
    with torch.random.fork_rng([compute.device] if compute.device.type == "cuda" else []):
        torch.manual_seed(job.seed)
        if settings.warm_start and job.earlier:
            start = job.earlier.part([-1])
        else:
            start = untrained_adapter(network.backbone, settings.experts, settings.rank)
        expert = Experts(start, settings.experts, settings.placement, recipe.schedule.dropout)
        loss = CosineLoss(network, expert, len(job.classes), recipe.loss)
        if job.head is not None:
            loss.head.data = torch.tensor(job.head)
        if len(job.classes) == 1 or recipe.schedule.epochs == 0:  # a softmax over one class has no gradient
            advance(fitting_work(network.backbone, recipe, photos_drawn(recipe, job.classes)))
        else:
            _Fitting(network, loader, job, loss, compute, advance).run()
    return Fitted(expert.adapters(), loss.head.detach().cpu().numpy())


def untrained_adapter(backbone: Backbone, kind: ExpertKind, rank: int) -> Adapters:
    """Give one that changes nothing yet: `down` is Kaiming-uniform, and the rest is zero."""
    blocks, width = len(backbone.expert_blocks(kind)), backbone.width
    down = torch.empty(1, blocks, width, rank).uniform_(-(width**-0.5), width**-0.5).numpy()
    return Adapters(
        down, *(np.zeros((1, blocks, *shape), np.float32) for shape in ([rank], [rank, width], [width]))
    )


class _Fitting:
    """All processes draw the same batches. Of P processes, each takes every Pth view."""

    def __init__(
        self,
        network: Network,
        loader: Loader,
        job: FitJob,
        loss: CosineLoss,
        compute: Compute,
        advance: Advance,
    ) -> None:
        self._network, self._loader, self._recipe = network, loader, job.recipe
        self._compute, self._advance = compute, advance
        together = distributed.is_initialized()
        self._rank, self._ranks = (
            (distributed.get_rank(), distributed.get_world_size()) if together else (0, 1)
        )
        self._random = torch.Generator().manual_seed(job.seed)
        torch.manual_seed(job.seed + 1 + self._rank)  # for dropout
        recipe, cached = job.recipe, job.recipe.adapters.experts == "token"
        self._views, self._labels = self._shuffled(
            job.classes, recipe.sampling.views if cached else recipe.schedule.epochs
        )
        images = len(self._views) * (recipe.schedule.epochs if cached else 1)
        self._optimiser = Optimiser(loss, job.earlier, recipe, compute, images)
        self.run = self._fit_token_expert if cached else self._fit_full_expert

    def _shuffled(self, classes: Sequence[Sequence[Path]], each: int) -> tuple[list[View], Tensor]:
        photos = [(path, label) for label, paths in enumerate(classes) for path in paths]
        count = photos_drawn(self._recipe, classes) * each
        if self._recipe.sampling.most_photos is None:
            order = self._draw(len(photos), count).tolist()
        else:
            order = self._draw_evenly(list(map(len, classes)), count // len(classes)).tolist()
        seeds = torch.randint(2**62, (len(order),), generator=self._random).tolist()
        sampling = self._recipe.sampling
        crop = Augmentation(
            sampling.least_crop_area, sampling.stretch, sampling.mirror != "no", sampling.turn
        )
        views = [View(photos[index][0], seed, crop) for index, seed in zip(order, seeds, strict=True)]
        return views, torch.tensor([photos[index][1] for index in order])

    def _draw(self, items: int, count: int) -> Tensor:
        """Draw `count` numbers below `items`, going through all of them before any comes again."""
        rounds = [torch.randperm(items, generator=self._random) for _ in range(math.ceil(count / items))]
        return torch.cat(rounds)[:count]

    def _draw_evenly(self, sizes: Sequence[int], count: int) -> Tensor:
        """Draw `count` photos of each class, numbered class after class, and shuffle them all."""
        spans = zip(accumulate(sizes, initial=0), sizes, strict=False)
        drawn = torch.cat([start + self._draw(size, count) for start, size in spans])
        return drawn[torch.randperm(len(drawn), generator=self._random)]

    def _mine(self, numbers: Tensor) -> Tensor:
        return numbers[numbers % self._ranks == self._rank]

    def _pixels(self, views: Sequence[View]) -> Iterator[Tensor]:
        return self._loader.batches(views[self._rank :: self._ranks])

    def _fit_token_expert(self) -> None:
        """Train on cached frozen tokens. Views that do not all fit take turns, replacing the oldest."""
        backbone, recipe, compute = self._network.backbone, self._recipe, self._compute
        shape = (sum(self._network.context_rows), backbone.width)
        capacity = min(len(self._views), CACHE_VIEWS, max(1, CACHE_BYTES // (2 * math.prod(shape))))
        # On the host, as a GPU may be small.
        cache = torch.zeros(math.ceil(capacity / self._ranks), *shape, dtype=torch.float16)
        labels = torch.empty(capacity, dtype=self._labels.dtype)
        for start in range(0, len(self._views), capacity):
            views, filled = self._views[start : start + capacity], 0
            for pixels in self._pixels(views):
                with compute.autocast():
                    cache[filled : filled + len(pixels)] = self._network.frozen(pixels).context
                filled += len(pixels)
                self._advance(len(pixels) * self._ranks)
            labels[: len(views)] = self._labels[start : start + capacity]
            for batch in self._draw(capacity, len(views) * recipe.schedule.epochs).split(
                recipe.schedule.batch_size
            ):
                mine = self._mine(batch)
                slots = mine.split(4 * compute.micro_batch)  # a step is much lighter than a pass
                parts = ((cache.index_select(0, each // self._ranks), labels[each]) for each in slots)
                self._optimiser.step(parts if len(mine) else [(cache[:1], _STAND_IN)], len(batch))
                self._advance(len(batch) * _token_step_cost(backbone))

    def _fit_full_expert(self) -> None:
        """Train through every token, a few images at a time: their activations are 80 MB each at 224 px."""
        images, size = (
            chain.from_iterable(self._pixels(self._views)),
            self._network.backbone.preprocessing.size,
        )
        blank = torch.zeros(1, size, size, 3, dtype=torch.uint8)
        for batch in torch.arange(len(self._views)).split(self._recipe.schedule.batch_size):
            mine = self._mine(batch)
            parts = (
                (torch.stack(list(islice(images, len(each)))), self._labels[each])
                for each in mine.split(self._compute.micro_batch)
            )
            self._optimiser.step(parts if len(mine) else [(blank, _STAND_IN)], len(batch))
            self._advance(len(batch) * _FULL_STEP_COST)
