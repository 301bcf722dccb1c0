"""Training under torchrun.

The first process runs the command as it would alone, and is the only one to write or print. The others wait
for its jobs, and take their share of every batch.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from torch import distributed

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import fetch_weights
from mote_edge.models.backbone.network import Network
from mote_edge.models.backbone.reading import Reading
from mote_edge.models.backbone.spec import BackboneSpec
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import Advance
from mote_edge.train.compute import Compute
from mote_edge.train.data.loading import Loader
from mote_edge.train.fit.adapter import FitJob, Fitted, fit_adapter

_PATIENCE = timedelta(days=7)  # between jobs, the first process may evaluate for hours


@dataclass(frozen=True)
class _Request:
    spec: BackboneSpec
    weights: Path
    size: int
    reading: Reading
    shared: Adapters | None
    job: FitJob


def run_distributed(command: Callable[[], None], device: str, micro_batch: int | None) -> None:
    """Run a command that trains. Under torchrun, do so in the first process, with the others' help."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "RANK" not in os.environ:
        return command()
    compute = Compute.choose(device, micro_batch)
    # Requests travel over gloo, so that no GPU spins while it waits for one.
    backend = "cpu:gloo,cuda:nccl" if compute.device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_PATIENCE)
    if distributed.get_rank() == 0:
        command()
        _exchange(None)
    else:
        _help(compute)
    return distributed.destroy_process_group()


def fit_together(network: Network, loader: Loader, job: FitJob, compute: Compute, advance: Advance) -> Fitted:
    """Fit an adapter, with the other processes if there are any."""
    if distributed.is_initialized():
        backbone = network.backbone
        size = backbone.preprocessing.size
        _exchange(_Request(backbone.spec, backbone.file, size, backbone.reading, backbone.shared, job))
        _agree(None)
    return fit_adapter(network, loader, job, compute, advance)


def _help(compute: Compute) -> None:
    @lru_cache(maxsize=1)
    def load(weights: Path, size: int, reading: Reading) -> Backbone:
        return Backbone(request.spec, weights, size, reading)

    while (given := _exchange(None)) is not None:
        request, fault = given, None
        try:
            hub = request.spec.repository is not None and not request.weights.exists()
            weights = fetch_weights(request.spec) if hub else request.weights
            needed = (weights, *(path for paths in request.job.classes for path in paths))
            if missing := next((path for path in needed if not path.exists()), None):
                raise MoteError(
                    f"there is no {missing}. Every machine needs the same files at the same paths."
                )
            backbone = load(weights, request.size, request.reading).sharing(request.shared)
        except MoteError as error:
            fault = f"in process {distributed.get_rank()}, {error}"
        _agree(fault)
        network, loader = Network(backbone).to(compute.device), Loader(backbone.preprocessing, compute)
        fit_adapter(network, loader, request.job, compute, lambda _: None)


def _exchange(request: _Request | None) -> _Request | None:
    """Give every process the first one's request. None ends the work."""
    box = [request]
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
