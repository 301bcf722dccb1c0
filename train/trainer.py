"""Adding tasks to a model folder."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from mote_edge.models.adapters import Adapters
from mote_edge.models.backbone import Backbone
from mote_edge.models.checkpoints import DEFAULT_BACKBONE, find_backbone
from mote_edge.models.experts import ExpertKind, extract_features
from mote_edge.models.folder import MODEL, Model
from mote_edge.models.recipe import Recipe
from mote_edge.runtime.bundle.catalogue import KnownClass, Task, classes_of
from mote_edge.runtime.bundle.staging import writing
from mote_edge.runtime.bundle.store import MANIFEST
from mote_edge.runtime.decisions.features import join_features
from mote_edge.runtime.decisions.statistics import Statistics
from mote_edge.runtime.errors import MoteError
from mote_edge.runtime.folders import ClassFolders
from mote_edge.runtime.progress import Advance
from mote_edge.runtime.wording import some
from mote_edge.train.compute import Compute
from mote_edge.train.data import View, pixel_batches
from mote_edge.train.fitting import fit_adapter, fitting_work

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainOptions:
    """What the user asked for. None leaves a setting to the model or, for a new one, to the default."""

    backbone: str | None = None
    size: int | None = None
    experts: ExpertKind | None = None
    epochs: int | None = None
    seed: int = 1993
    device: str = "auto"
    micro_batch: int | None = None


@contextmanager
def training(folder: Path, options: TrainOptions) -> Iterator[Trainer]:
    """Open or start the model in a folder, as its only writer."""
    compute = Compute.choose(options.device, options.micro_batch)
    if compute.device.type == "cuda":
        log.info("training on %s", torch.cuda.get_device_name(compute.device))
    with writing(folder), compute.naming_the_flag_to_lower():
        yield Trainer(folder, options, compute)


class Trainer:
    def __init__(self, folder: Path, options: TrainOptions, compute: Compute) -> None:
        self._options, self.compute = options, compute
        self._new_weights: Path | None = None
        if (folder / MANIFEST).exists():
            self.model = Model.open(folder)
            _refuse_changes(self.model, options)
        elif any(folder.glob("adapter-*.safetensors")):
            raise MODEL.damaged(folder, f"{MANIFEST} is missing")
        else:
            spec, self._new_weights = find_backbone(options.backbone or DEFAULT_BACKBONE)
            recipe = Recipe(experts=options.experts or Recipe.experts)
            self.model = Model(folder, spec, options.size or spec.default_size, self._with_epochs(recipe))
        self._recipe = self._with_epochs(self.model.recipe)

    @cached_property
    def backbone(self) -> Backbone:
        if self._new_weights is None:
            return self.model.load_backbone(self._options.backbone).to(self.compute.device)
        return Backbone(self.model.backbone, self._new_weights, self.model.size).to(self.compute.device)

    def check(self, classes: ClassFolders, name: str | None = None) -> None:
        """Refuse a task whose name or classes the model has already."""
        known = classes_of(self.model.tasks)
        clashes = [f'{each.name} (task "{task.name}")' for each, task in known if each.name in classes]
        if clashes:
            raise MoteError(
                f"the model in {self.model.folder} already knows {some(clashes, 5)}. "
                "Take those folders out or rename them, or start another --model."
            )
        if any(task.name == name for task in self.model.tasks):
            raise MoteError(f'the model already has a task called "{name}". Give another with --task.')

    def work(self, classes: ClassFolders) -> float:
        """Estimate what `add` will report as done, in frozen passes."""
        photos = sum(map(len, classes.values()))
        return fitting_work(self.backbone, self._recipe, photos) + photos * self._passes_a_photo

    def add(self, classes: ClassFolders, name: str | None, advance: Advance) -> Task:
        """Learn one task from its photos alone, and commit it."""
        self.check(classes, name)
        seed = np.random.SeedSequence([self._options.seed, len(self.model.tasks)]).generate_state(1)[0]
        with torch.random.fork_rng([self.compute.device] if self.compute.device.type == "cuda" else []):
            torch.manual_seed(int(seed))
            adapter = fit_adapter(self.backbone, self._recipe, self.compute, list(classes.values()), advance)
        known = [KnownClass(*entry) for entry in enumerate(classes, self.model.next_class_id)]
        statistics = Statistics.join([self._summarise(each, classes, adapter, advance) for each in known])
        if not all(np.isfinite(array).all() for array in statistics.to_arrays().values()):
            raise MoteError("training gave features that are not numbers. Check the backbone's weights.")
        name = name or self._free_name()
        self.model = self.model.with_task(name, known, adapter, statistics, self.backbone.weights)
        return self.model.tasks[-1]

    @property
    def _passes_a_photo(self) -> int:
        return 1 if self._recipe.experts == "token" else 2

    def _summarise(
        self, known: KnownClass, classes: ClassFolders, adapter: Adapters, advance: Advance
    ) -> Statistics:
        batches = []
        views = [View(path) for path in classes[known.name]]
        for pixels in pixel_batches(views, self.backbone.preprocessing, self.compute):
            batches.append(extract_features(self.backbone, self._recipe.experts, adapter, pixels))
            advance(len(pixels) * self._passes_a_photo)
        return Statistics.of_class(known.id, join_features(batches), self._recipe.directions)

    def _with_epochs(self, recipe: Recipe) -> Recipe:
        return recipe if self._options.epochs is None else replace(recipe, epochs=self._options.epochs)

    def _free_name(self) -> str:
        taken = {task.name for task in self.model.tasks}
        names = (f"task-{number}" for number in itertools.count(self.model.next_task_id + 1))
        return next(name for name in names if name not in taken)


def _refuse_changes(model: Model, options: TrainOptions) -> None:
    for flag, asked, stored in (
        ("--size", options.size, model.size),
        ("--experts", options.experts, model.recipe.experts),
    ):
        if asked not in (None, stored):
            raise MoteError(
                f"the model in {model.folder} was started with {flag} {stored}, and cannot change to "
                f"{asked}. Leave {flag} out, or start another --model."
            )
