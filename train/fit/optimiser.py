"""The loss and the optimiser that fit one adapter, on one process or several."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.recipe import Recipe
from mote_edge.train.compute import Compute

Expert = Callable[[Tensor, Adapters], Tensor]


class Student(nn.Module):
    """An adapter, and a cosine head over its task's classes."""

    def __init__(self, expert: Expert, adapter: Adapters, classes: int, recipe: Recipe) -> None:
        super().__init__()
        self._expert, self._margin = expert, recipe.margin
        self.parts = nn.ParameterList(tensor.clone() for tensor in adapter)
        self.head = nn.Parameter(0.02 * torch.randn(classes, adapter.up.shape[-1]))
        self.scale = nn.Parameter(torch.tensor(recipe.cosine_scale), requires_grad=recipe.learn_scale)

    @property
    def adapter(self) -> Adapters:
        return Adapters(*self.parts)

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """Give each image's loss."""
        features = self._expert(inputs, self.adapter)[:, 0].float()
        with torch.autocast(features.device.type, enabled=False):
            cosines = functional.normalize(features) @ functional.normalize(self.head).T
            logits = self.scale * (cosines - self._margin * functional.one_hot(labels, len(self.head)))
            return functional.cross_entropy(logits, labels, reduction="none")


def overlap(adapter: Adapters, earlier: Adapters) -> Tensor:
    """TUNA's orthogonality penalty: the L1 norm of each block's up-projection times each earlier one."""
    return (adapter.up @ earlier.up.transpose(-1, -2)).abs().sum()


class Learner:
    """Steps on a cosine schedule that ends after `images` images."""

    def __init__(
        self, student: Student, earlier: Adapters | None, recipe: Recipe, compute: Compute, images: int
    ) -> None:
        self._student = student.to(compute.device)
        self._shared = DistributedDataParallel(student) if distributed.is_initialized() else None
        self._earlier = earlier.to(compute.device) if earlier is not None and recipe.orthogonality else None
        self._optimiser = _optimiser([each for each in student.parameters() if each.requires_grad], recipe)
        self._scaler = torch.GradScaler(compute.device.type, enabled=compute.half == torch.float16)
        self._recipe, self._compute, self._images, self._learned = recipe, compute, images, 0

    def step(self, parts: Iterable[tuple[Tensor, Tensor]], batch: int) -> None:
        """Learn from one batch of `batch` images, given this process's share as inputs and labels."""
        with self._shared.no_sync() if self._shared else nullcontext():
            remaining = iter(parts)
            last = next(remaining)
            for part in remaining:
                self._scaler.scale(self._loss(*last, batch)).backward()
                last = part
        loss = self._loss(*last, batch)  # its backward pass averages the processes' gradients
        if self._earlier is not None:
            weight = self._recipe.orthogonality * math.exp(-self._earlier.experts)
            loss = loss + weight * overlap(self._student.adapter, self._earlier)
        self._scaler.scale(loss).backward()
        decay = (1 + math.cos(math.pi * self._learned / self._images)) / 2
        self._optimiser.param_groups[0]["lr"] = self._recipe.learning_rate * decay
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._optimiser.zero_grad()
        self._learned += batch

    def _loss(self, inputs: Tensor, labels: Tensor, batch: int) -> Tensor:
        """A negative label marks a stand-in, for a process that has no share of the batch."""
        inputs, labels = (each.to(self._compute.device, non_blocking=True) for each in (inputs, labels))
        with self._compute.autocast():
            losses: Tensor = (self._shared or self._student)(inputs, labels.clamp(min=0))
        processes = distributed.get_world_size() if self._shared else 1
        return (losses * (labels >= 0)).sum() * processes / batch


def _optimiser(parameters: list[nn.Parameter], recipe: Recipe) -> torch.optim.Optimizer:
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(parameters, momentum=0.9, weight_decay=recipe.weight_decay)
    return torch.optim.AdamW(parameters, weight_decay=recipe.weight_decay)
