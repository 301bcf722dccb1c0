"""Training under torchrun.

The first process runs the command as it would alone, and is the only one to write or print. The others wait
for its lessons, and take their share of every batch.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

import torch
from torch import distributed

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.checkpoints import BackboneSpec, fetch_weights
from mote_edge.models.backbone.network import Backbone
from mote_edge.models.backbone.reading import Reading
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import Advance
from mote_edge.train.compute import Compute
from mote_edge.train.fit.adapter import Fitted, Lesson, fit_adapter

_PATIENCE = timedelta(days=7)  # between lessons, the first process may evaluate for hours


@dataclass(frozen=True)
class _Order:
    spec: BackboneSpec
    weights: Path
    size: int
    shared: Adapters | None
    lesson: Lesson


def run_as_team(command: Callable[[], None], device: str, micro_batch: int | None) -> None:
    """Run a command that trains. Under torchrun, do so in the first process, with the others' help."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "RANK" not in os.environ:
        return command()
    compute = Compute.choose(device, micro_batch)
    # Orders travel over gloo, so that no GPU spins while it waits for one.
    backend = "cpu:gloo,cuda:nccl" if compute.device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_PATIENCE)
    if distributed.get_rank() == 0:
        command()
        _exchange(None)
    else:
        _help(compute)
    return distributed.destroy_process_group()


def fit_together(backbone: Backbone, lesson: Lesson, compute: Compute, advance: Advance) -> Fitted:
    """Fit an adapter, with the other processes if there are any."""
    if distributed.is_initialized():
        shared = backbone.shared and backbone.shared.to(torch.device("cpu"))
        _exchange(_Order(backbone.spec, backbone.weights, backbone.preprocessing.size, shared, lesson))
        _agree(None)
    return fit_adapter(backbone, lesson, compute, advance)


def _help(compute: Compute) -> None:
    @lru_cache(maxsize=1)
    def load(weights: Path, size: int, reading: Reading) -> Backbone:
        return Backbone(order.spec, weights, size, reading).to(compute.device)

    while (given := _exchange(None)) is not None:
        order, fault = given, None
        try:
            hub = order.spec.repository is not None and not order.weights.exists()
            weights = fetch_weights(order.spec) if hub else order.weights
            needed = (weights, *(path for paths in order.lesson.classes for path in paths))
            if missing := next((path for path in needed if not path.exists()), None):
                raise MoteError(
                    f"there is no {missing}. Every machine needs the same files at the same paths."
                )
            backbone = load(weights, order.size, order.lesson.recipe.reading).sharing(order.shared)
        except MoteError as error:
            fault = f"in process {distributed.get_rank()}, {error}"
        _agree(fault)
        fit_adapter(backbone, order.lesson, compute, lambda _: None)


def _exchange(order: _Order | None) -> _Order | None:
    """Give every process the first one's order. None ends the work."""
    box = [order]
    try:
        distributed.broadcast_object_list(box, src=0)
    except RuntimeError as error:
        raise MoteError("another training process has stopped. See its message.") from error
    return box[0]


def _agree(fault: str | None) -> None:
    """Stop every process if one cannot take its share."""
    faults: list[str | None] = [None] * distributed.get_world_size()
    distributed.all_gather_object(faults, fault)
    if first := next(filter(None, faults), None):
        raise MoteError(first)
