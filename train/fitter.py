"""Training one adapter for a model's next task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.network import Network
from mote_edge.models.recipe import Recipe
from mote_edge.models.store.model import Model
from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.system.progress import Advance, progress
from mote_edge.runtime.system.types import Floats
from mote_edge.train.compute import Compute
from mote_edge.train.data.checking import ClassPhotos
from mote_edge.train.data.loading import Loader, View
from mote_edge.train.features import Extractor
from mote_edge.train.fit.adapter import FitJob, fitting_work, photos_drawn
from mote_edge.train.fit.distributed import fit_together

_ROUGH_PHOTOS = 6


@dataclass(frozen=True)
class Fitter:
    """Trains adapters, with the same random numbers for the same seed and task."""

    extractor: Extractor
    model: Model
    compute: Compute
    seed: int

    def fit(
        self,
        recipe: Recipe,
        training: ClassPhotos,
        work: float,
        advance: Advance,
        on: tuple[Network, Loader],
        *,
        from_means: bool = False,
        teacher: int | None = None,
    ) -> tuple[Adapters, dict[str, Floats]]:
        """Train on the `training` part of a task. Give the adapter, and its head's row for each class.

        `work` is what to report as done.
        `teacher` is a size at which the frozen backbone gives the features to distil.
        """
        tasks = self.model.tasks
        seed = int(np.random.SeedSequence([self.seed, len(tasks)]).generate_state(1)[0])
        paths = [[photo.path for photo in photos] for photos in training.values()]
        targets = None
        if teacher:  # only for as many photos as training draws
            most = recipe.schedule.epochs * photos_drawn(recipe, paths) // len(paths)
            paths = [spread(each, most) for each in paths]
            targets = self._targets(list(chain(*paths)), teacher)
        head_start = _rough_means(paths, *on) if from_means else None
        job = FitJob(recipe, paths, seed, self.model.adapters(tasks), head_start, targets)
        scale = work / (fitting_work(recipe, paths) or 1)
        adapter, head = fit_together(*on, job, self.compute, lambda done: advance(done * scale))
        return adapter, dict(zip(training, head, strict=True))

    def _targets(self, paths: Sequence[Path], size: int) -> Floats:
        own = self.extractor.network.backbone
        finer = Backbone(own.spec, own.file, size, replace(own.reading, corners=True))
        with progress("preparing the shared adapter", len(paths)) as advance:
            return _class_tokens(paths, *self.extractor.of(finer), advance)


def _rough_means(classes: Sequence[Sequence[Path]], network: Network, loader: Loader) -> Floats:
    """Estimate each class's mean from a few photos, to start a head. A random one harms the adapter."""
    few = (paths[:: math.ceil(len(paths) / _ROUGH_PHOTOS)] for paths in classes)
    return unit(np.stack([_class_tokens(paths, network, loader).mean(axis=0) for paths in few]))


def _class_tokens(
    paths: Sequence[Path], network: Network, loader: Loader, advance: Advance = lambda _: None
) -> Floats:
    tokens = []
    for pixels in loader.batches(list(map(View, paths))):
        tokens.append(network.features(pixels).class_token)
        advance(len(pixels))
    return np.concatenate(tokens)
