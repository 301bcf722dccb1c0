"""The features of held-out photos, kept up to date as experts arrive."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.experts import full_experts, token_experts
from mote_edge.models.backbone.network import Backbone
from mote_edge.models.recipe import Recipe
from mote_edge.runtime.classes.features import Features, join_features
from mote_edge.runtime.system.progress import Advance
from mote_edge.runtime.system.types import Integers
from mote_edge.train.compute import Compute
from mote_edge.train.data.loading import View, pixel_batches

SCRATCH_BYTES = 4 << 30


@dataclass
class _Batch:
    views: list[View]
    features: Features | None = None
    scratch_offset: int | None = None


class HeldOut:
    """Each photo meets each expert once, since adapters never change.

    Token experts read the photos' frozen tokens. Those wait in a nameless temporary file, of at most
    `SCRATCH_BYTES` and a quarter of the free disk; tokens that do not fit are computed again.
    """

    def __init__(self, recipe: Recipe, compute: Compute) -> None:
        self._recipe, self._compute = recipe, compute
        self._batches: list[_Batch] = []
        self._labels: list[int] = []
        self._scratch = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self._room = min(SCRATCH_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)

    def close(self) -> None:
        self._scratch.close()

    @property
    def labels(self) -> Integers:
        return np.array(self._labels, np.int64)

    def add(self, photos: list[Path], label: int) -> None:
        for start in range(0, len(photos), self._compute.micro_batch):
            self._batches.append(
                _Batch([View(path) for path in photos[start : start + self._compute.micro_batch]])
            )
        self._labels += [label] * len(photos)

    @torch.no_grad()
    def features(self, backbone: Backbone, adapters: Adapters, lasting: int, advance: Advance) -> Features:
        """Give all photos' features. Every later call has this backbone, and the first `lasting` adapters."""
        self._backbone, adapters = backbone, adapters.to(backbone.device)
        return join_features([self._update(batch, adapters, lasting, advance) for batch in self._batches])

    def _update(self, batch: _Batch, adapters: Adapters, lasting: int, advance: Advance) -> Features:
        context, cached = None, self._recipe.experts == "token"
        if batch.features is None:
            frozen = self._backbone.run(self._pixels(batch))
            batch.features = frozen.features(torch.empty(len(batch.views), 0, self._backbone.width))
            advance(len(batch.views))
            if cached:
                context = frozen.context.half()
                self._keep(batch, context)
        new = adapters.part(batch.features.experts.shape[1])
        if not new.experts:
            return batch.features
        if cached:
            context = self._context(batch) if context is None else context
            experts = token_experts(self._backbone, context, new, self._recipe.placement)
        else:
            experts = full_experts(self._backbone, self._pixels(batch), new, self._recipe.placement)
            advance(len(batch.views) * new.experts)
        joined = np.concatenate([batch.features.experts, experts.cpu().numpy()], axis=1)
        batch.features = batch.features._replace(experts=joined[:, :lasting])
        return batch.features._replace(experts=joined)

    def _pixels(self, batch: _Batch) -> Tensor:
        return torch.cat(list(pixel_batches(batch.views, self._backbone.preprocessing, self._compute)))

    def _keep(self, batch: _Batch, context: Tensor) -> None:
        end = self._scratch.seek(0, 2)
        if end + context.nbytes <= self._room:
            np.save(self._scratch, context.cpu().numpy())
            batch.scratch_offset = end

    def _context(self, batch: _Batch) -> Tensor:
        if batch.scratch_offset is None:
            return self._backbone.run(self._pixels(batch)).context.half()
        self._scratch.seek(batch.scratch_offset)
        return torch.from_numpy(np.load(self._scratch))
