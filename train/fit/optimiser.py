"""The optimiser's steps, on one process or several."""

import math
from collections.abc import Iterable
from contextlib import nullcontext

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.recipe import Recipe, Schedule
from mote_edge.train.compute import Compute
from mote_edge.train.fit.loss import CosineLoss, overlap


class Optimiser:
    """Steps on a cosine schedule that ends after `images` images."""

    def __init__(
        self, loss: CosineLoss, earlier: Adapters | None, recipe: Recipe, compute: Compute, images: int
    ) -> None:
        self._loss = loss.to(compute.device)
        self._parallel = DistributedDataParallel(loss) if distributed.is_initialized() else None
        self._earlier = (
            torch.tensor(earlier.up, device=compute.device) if earlier and recipe.loss.orthogonality else None
        )
        self._optimiser = _optimiser(
            [each for each in loss.parameters() if each.requires_grad], recipe.schedule
        )
        self._scaler = torch.GradScaler(compute.device.type, enabled=compute.half == torch.float16)
        self._recipe, self._compute, self._images, self._learned = recipe, compute, images, 0

    def step(self, parts: Iterable[tuple[Tensor, Tensor]], batch: int) -> None:
        """Learn from one batch of `batch` images, given this process's share as inputs and labels."""
        with self._parallel.no_sync() if self._parallel else nullcontext():
            remaining = iter(parts)
            last = next(remaining)
            for part in remaining:
                self._scaler.scale(self._share(*last, batch)).backward()
                last = part
        loss = self._share(*last, batch)  # its backward pass averages the processes' gradients
        if self._earlier is not None:
            weight = self._recipe.loss.orthogonality * math.exp(-len(self._earlier))
            loss = loss + weight * overlap(self._loss.expert.up, self._earlier)
        self._scaler.scale(loss).backward()
        decay = (1 + math.cos(math.pi * self._learned / self._images)) / 2
        self._optimiser.param_groups[0]["lr"] = self._recipe.schedule.learning_rate * decay
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._optimiser.zero_grad()
        self._learned += batch

    def _share(self, inputs: Tensor, labels: Tensor, batch: int) -> Tensor:
        """A negative label marks a stand-in, for a process that has no share of the batch."""
        inputs, labels = (each.to(self._compute.device, non_blocking=True) for each in (inputs, labels))
        with self._compute.autocast():
            losses: Tensor = (self._parallel or self._loss)(inputs, labels.clamp(min=0))
        processes = distributed.get_world_size() if self._parallel else 1
        return (losses * (labels >= 0)).sum() * processes / batch


def _optimiser(parameters: list[nn.Parameter], schedule: Schedule) -> torch.optim.Optimizer:
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(parameters, momentum=0.9, weight_decay=schedule.weight_decay)
    return torch.optim.AdamW(parameters, weight_decay=schedule.weight_decay)
