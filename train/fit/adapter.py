"""Training one task's adapter: which views it sees, in which batches, on which process."""

import math
from collections.abc import Collection, Sequence, Sized
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.network import Experts, Network
from mote_edge.models.recipe import Recipe
from mote_edge.runtime.system.progress import Advance
from mote_edge.runtime.system.types import Floats
from mote_edge.train.compute import Compute
from mote_edge.train.data.augmentation import Augmentation
from mote_edge.train.data.loading import Loader, View
from mote_edge.train.fit.loss import CosineLoss, DistillingLoss
from mote_edge.train.fit.optimiser import Optimiser

_STEP_COST = 2.3
"""Of one training image, in frozen passes. Only the estimate of time left uses it."""
_STAND_IN = torch.tensor([-1])
"""The label of a blank image, which a process learns from when it has no share of a batch."""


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
    targets: Floats | None = None
    """[photos, width]: the features to distil, class by class."""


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


def fitting_work(recipe: Recipe, classes: Collection[Sized]) -> float:
    """Estimate what `fit_adapter` will report as done, in frozen passes."""
    return photos_drawn(recipe, classes) * recipe.schedule.epochs * _STEP_COST


def fit_adapter(network: Network, loader: Loader, job: FitJob, compute: Compute, advance: Advance) -> Fitted:
    """Train an expert to tell a task's classes apart. Under torchrun, every process calls this at once."""
    recipe, settings = job.recipe, job.recipe.adapters
    with torch.random.fork_rng([compute.device] if compute.device.type == "cuda" else []):
        torch.manual_seed(job.seed)
        if settings.warm_start and job.earlier:
            start = job.earlier.part([-1])
        else:
            start = untrained_adapter(network.backbone, settings.rank)
        expert = Experts(start, settings.placement, recipe.schedule.dropout)
        if job.targets is None:
            loss = CosineLoss(network, expert, len(job.classes), recipe.loss)
        else:
            loss = DistillingLoss(network, expert, list(map(len, job.classes)), recipe.loss, job.targets)
        if job.head is not None:
            loss.head.data = torch.tensor(job.head)
        if len(job.classes) == 1 or recipe.schedule.epochs == 0:  # a softmax over one class has no gradient
            advance(fitting_work(recipe, job.classes))
        else:
            _train(loss, loader, job, compute, advance)
    return Fitted(expert.adapters(), loss.head.detach().cpu().numpy())


def untrained_adapter(backbone: Backbone, rank: int) -> Adapters:
    """Give one that changes nothing yet: `down` is Kaiming-uniform, and the rest is zero."""
    blocks, width = backbone.depth, backbone.width
    down = torch.empty(1, blocks, width, rank).uniform_(-(width**-0.5), width**-0.5).numpy()
    return Adapters(
        down, *(np.zeros((1, blocks, *shape), np.float32) for shape in ([rank], [rank, width], [width]))
    )


def _train(loss: CosineLoss, loader: Loader, job: FitJob, compute: Compute, advance: Advance) -> None:
    """All processes draw the same batches. Of P processes, each takes every Pth view."""
    together = distributed.is_initialized()
    rank, ranks = (distributed.get_rank(), distributed.get_world_size()) if together else (0, 1)
    torch.manual_seed(job.seed + 1 + rank)  # for dropout
    views, labels = _shuffled_views(job)
    optimiser = Optimiser(loss, job.earlier, job.recipe, compute, len(views))
    images, size = chain.from_iterable(loader.batches(views[rank::ranks])), loader.preprocessing.size
    blank = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    for batch in torch.arange(len(views)).split(job.recipe.schedule.batch_size):
        mine = batch[batch % ranks == rank]
        # A few images at a time, as their activations are 80 MB each at 224 px.
        parts = (
            (torch.stack(list(islice(images, len(each)))), labels[each])
            for each in mine.split(compute.micro_batch)
        )
        optimiser.step(parts if len(mine) else [(blank, _STAND_IN)], len(batch))
        advance(len(batch) * _STEP_COST)


def _shuffled_views(job: FitJob) -> tuple[list[View], Tensor]:
    """List the views of all epochs in the order of learning, and what the loss takes as labels."""
    random, sampling = torch.Generator().manual_seed(job.seed), job.recipe.sampling
    photos = [(path, label) for label, paths in enumerate(job.classes) for path in paths]
    count = photos_drawn(job.recipe, job.classes) * job.recipe.schedule.epochs
    if sampling.most_photos is None:
        order = _draw(len(photos), count, random)
    else:  # each class equally often
        sizes = list(map(len, job.classes))
        spans = zip(accumulate(sizes, initial=0), sizes, strict=False)
        order = torch.cat([start + _draw(size, count // len(sizes), random) for start, size in spans])
        order = order[torch.randperm(len(order), generator=random)]
    paths, labels = zip(*(photos[index] for index in order.tolist()), strict=True)
    seeds = torch.randint(2**62, (len(order),), generator=random).tolist()
    crop = Augmentation(sampling.least_crop_area, sampling.stretch, sampling.mirror != "no", sampling.turn)
    views = [View(path, seed, crop) for path, seed in zip(paths, seeds, strict=True)]
    return views, torch.tensor(labels) if job.targets is None else order


def _draw(items: int, count: int, random: torch.Generator) -> Tensor:
    """Draw `count` numbers below `items`, going through all of them before any comes again."""
    rounds = [torch.randperm(items, generator=random) for _ in range(math.ceil(count / items))]
    return torch.cat(rounds)[:count]
