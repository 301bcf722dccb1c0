"""Training one task's adapter, with a cosine head that is thrown away afterwards."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from mote_edge.models.adapters import Adapters
from mote_edge.models.backbone import Backbone
from mote_edge.models.experts import full_experts, token_experts
from mote_edge.models.recipe import Recipe
from mote_edge.runtime.progress import Advance
from mote_edge.train.augmentation import Augmentation
from mote_edge.train.compute import Compute
from mote_edge.train.data import View, pixel_batches

# A token expert's cache of frozen tokens stays within both, however large the task.
CACHE_VIEWS = 384
CACHE_BYTES = 1 << 30

# What one training image costs, in frozen passes. Only the estimate of time left uses these.
_TOKEN_STEP_COST = 8.0  # divided by the number of tokens
_FULL_STEP_COST = 2.3


def fitting_work(backbone: Backbone, recipe: Recipe, photos: int) -> float:
    """Estimate what `fit_adapter` will report as done, in frozen passes."""
    if recipe.experts == "full":
        return photos * recipe.epochs * _FULL_STEP_COST
    return photos * recipe.views * (1 + recipe.epochs * _TOKEN_STEP_COST / backbone.tokens)


def fit_adapter(
    backbone: Backbone, recipe: Recipe, compute: Compute, classes: Sequence[Sequence[Path]], advance: Advance
) -> Adapters:
    """Train an expert to tell a task's classes apart. All chance comes from torch's generator."""
    adapter = Adapters.untrained(len(backbone.blocks), backbone.width, recipe.rank)
    photos = [(path, label) for label, paths in enumerate(classes) for path in paths]
    if len(classes) == 1 or recipe.epochs == 0:  # a softmax over one class has no gradient
        advance(fitting_work(backbone, recipe, len(photos)))
        return adapter
    views_each = recipe.views if recipe.experts == "token" else recipe.epochs
    uses = len(photos) * views_each * (recipe.epochs if recipe.experts == "token" else 1)
    learner = _Learner(adapter.to(backbone.device), len(classes), recipe, compute, uses)
    views, labels = _shuffled_views(photos, views_each, recipe.least_crop_area)
    fit = _fit_token_expert if recipe.experts == "token" else _fit_full_expert
    fit(backbone, learner, views, labels, advance)
    return learner.adapter.to(torch.device("cpu"))


def _shuffled_views(
    photos: Sequence[tuple[Path, int]], each: int, least_area: float
) -> tuple[list[View], Tensor]:
    crop = Augmentation(least_area)
    order = torch.cat([torch.randperm(len(photos)) for _ in range(each)]).tolist()
    seeds = torch.randint(2**62, (len(order),)).tolist()
    views = [View(photos[index][0], seed, crop) for index, seed in zip(order, seeds, strict=True)]
    return views, torch.tensor([photos[index][1] for index in order])


def _fit_token_expert(
    backbone: Backbone, learner: _Learner, views: list[View], labels: Tensor, advance: Advance
) -> None:
    """Train on cached frozen tokens. Views that do not all fit take turns, replacing the oldest."""
    recipe, compute = learner.recipe, learner.compute
    shape = (len(backbone.blocks), backbone.tokens, backbone.width)
    capacity = min(len(views), CACHE_VIEWS, max(1, CACHE_BYTES // (2 * math.prod(shape))))
    cache = torch.empty(capacity, *shape, dtype=torch.float16)  # on the host, as a GPU may be small
    cached_labels = torch.empty(capacity, dtype=labels.dtype)
    expert = partial(token_experts, backbone, dropout=recipe.dropout)
    at_once = min(recipe.batch_size, 4 * compute.micro_batch)  # a step is much lighter than a pass
    for start in range(0, len(views), capacity):
        fresh = 0
        for pixels in pixel_batches(views[start : start + capacity], backbone.preprocessing, compute):
            with compute.autocast():
                cache[fresh : fresh + len(pixels)] = backbone.run(pixels).context
            fresh += len(pixels)
            advance(len(pixels))
        cached_labels[:fresh] = labels[start : start + fresh]
        for slots in _draw(capacity, fresh * recipe.epochs, at_once):
            learner.learn(expert, cache.index_select(0, slots), cached_labels[slots])
            advance(len(slots) * _TOKEN_STEP_COST / backbone.tokens)


def _draw(capacity: int, count: int, batch_size: int) -> Iterator[Tensor]:
    """Draw `count` slots in batches, going through all of them before any comes again."""
    order = torch.cat([torch.randperm(capacity) for _ in range(math.ceil(count / capacity))])
    yield from order[:count].split(batch_size)


def _fit_full_expert(
    backbone: Backbone, learner: _Learner, views: list[View], labels: Tensor, advance: Advance
) -> None:
    """Train through every token, a few images at a time: their activations are 80 MB each at 224 px."""
    expert = partial(full_experts, backbone, dropout=learner.recipe.dropout)
    batches = pixel_batches(views, backbone.preprocessing, learner.compute)
    for pixels, truth in zip(batches, labels.split(learner.compute.micro_batch), strict=True):
        learner.learn(expert, pixels, truth)
        advance(len(pixels) * _FULL_STEP_COST)


class _Learner:
    """AdamW on a cosine schedule, stepping once it has seen a batch's worth of images."""

    def __init__(
        self, adapter: Adapters, classes: int, recipe: Recipe, compute: Compute, images: int
    ) -> None:
        self.adapter = Adapters(*(tensor.requires_grad_() for tensor in adapter))
        head = 0.02 * torch.randn(classes, adapter.up.shape[-1])
        self._head = head.to(adapter.up.device).requires_grad_()
        self._optimiser = torch.optim.AdamW([*self.adapter, self._head], weight_decay=recipe.weight_decay)
        self._scaler = torch.GradScaler(compute.device.type, enabled=compute.half == torch.float16)
        self.recipe, self.compute, self._images = recipe, compute, images
        self._learned = self._pending = 0

    def learn(self, expert: Callable[[Tensor, Adapters], Tensor], inputs: Tensor, labels: Tensor) -> None:
        with self.compute.autocast():
            features = expert(inputs.to(self.compute.device, non_blocking=True), self.adapter)[:, 0].float()
        cosines = functional.normalize(features) @ functional.normalize(self._head).T
        logits = self.recipe.cosine_scale * cosines
        loss = functional.cross_entropy(logits, labels.to(logits.device), reduction="sum")
        self._scaler.scale(loss / self.recipe.batch_size).backward()
        self._pending += len(labels)
        if self._pending >= self.recipe.batch_size or self._learned + self._pending == self._images:
            decay = (1 + math.cos(math.pi * self._learned / self._images)) / 2
            self._optimiser.param_groups[0]["lr"] = self.recipe.learning_rate * decay
            self._scaler.step(self._optimiser)
            self._scaler.update()
            self._optimiser.zero_grad()
            self._learned, self._pending = self._learned + self._pending, 0
