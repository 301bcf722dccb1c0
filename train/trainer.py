"""Adding tasks to a model folder."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from mote_edge.models.adapters import Adapters
from mote_edge.models.backbone import Backbone
from mote_edge.models.checkpoints import DEFAULT_BACKBONE, find_backbone
from mote_edge.models.experts import ExpertKind, extract_features
from mote_edge.models.folder import MODEL, Model
from mote_edge.models.recipe import RECIPES
from mote_edge.runtime.bundle.catalogue import KnownClass, Task, classes_of, with_experts
from mote_edge.runtime.bundle.staging import writing
from mote_edge.runtime.bundle.store import MANIFEST, Json
from mote_edge.runtime.decisions.features import Features, join_features
from mote_edge.runtime.decisions.knowledge import Knowledge
from mote_edge.runtime.decisions.statistics import Statistics
from mote_edge.runtime.errors import MoteError
from mote_edge.runtime.folders import ClassFolders
from mote_edge.runtime.progress import Advance
from mote_edge.runtime.wording import some
from mote_edge.train.compute import Compute
from mote_edge.train.data import View, pixel_batches
from mote_edge.train.fitting import Lesson, fitting_work
from mote_edge.train.prototypes import merge_experts, summarise
from mote_edge.train.team import fit_together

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
    recipe: str | None = None
    changes: Json = field(default_factory=dict)
    """Other fields of the recipe, by name."""

    @property
    def recipe_changes(self) -> Json:
        changes = {"experts": self.experts, "epochs": self.epochs, **self.changes}
        return {key: value for key, value in changes.items() if value is not None}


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
        elif any(folder.glob("statistics-*.safetensors")):
            raise MODEL.damaged(folder, f"{MANIFEST} is missing")
        else:
            spec, self._new_weights = find_backbone(options.backbone or DEFAULT_BACKBONE)
            recipe = replace(RECIPES[options.recipe or "default"], **options.recipe_changes)
            spec = replace(spec, crop_fraction=recipe.crop_fraction or spec.crop_fraction)
            self.model = Model(folder, spec, options.size or spec.default_size, recipe)
        self._recipe = replace(self.model.recipe, **options.recipe_changes)
        # A limit stays with the model. Other flags are for this run alone.
        self.model = replace(
            self.model, recipe=replace(self.model.recipe, max_experts=self._recipe.max_experts)
        )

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

    def work(self, classes: ClassFolders, ahead: int = 0) -> float:
        """Estimate what `add` will report as done, in frozen passes, if `ahead` other tasks come first."""
        photos, experts = sum(map(len, classes.values())), len(with_experts(self.model.tasks)) + ahead
        if self._has_room(experts):
            return fitting_work(self.backbone, self._recipe, photos) + photos * self._passes(1)
        return photos * self._passes(self._recipe.max_experts or 1)

    def add(
        self, classes: ClassFolders, name: str | None, advance: Advance, background: Collection[str] = ()
    ) -> Task:
        """Learn one task from its photos alone, and commit it."""
        self.check(classes, name)
        model, recipe = self.model, self._recipe
        if strangers := sorted(set(background) - set(classes)):
            raise MoteError(
                f"--background {strangers[0]} is not one of this task's class folders: {some(list(classes))}."
            )
        known = [KnownClass(*each, each[1] in background) for each in enumerate(classes, model.next_class_id)]
        adapter, rows = None, []
        if self._has_room(len(with_experts(model.tasks))):
            seed = int(np.random.SeedSequence([self._options.seed, len(model.tasks)]).generate_state(1)[0])
            lesson = Lesson(recipe, list(classes.values()), seed, model.adapters(model.tasks))
            adapter, head = fit_together(self.backbone, lesson, self.compute, advance)
            for each, row in zip(known, head, strict=True):
                rows.append(
                    summarise(each.id, self.features(classes[each.name], adapter, advance), recipe, row)
                )
        else:
            experts = model.branches(model.tasks, self.backbone)
            earlier = Knowledge.of(model.tasks, model.statistics(model.tasks)) if model.tasks else None
            for each in known:
                merged = merge_experts(self.features(classes[each.name], experts, advance), earlier)
                rows.append(summarise(each.id, merged, recipe, None))
        statistics = Statistics.join(rows)
        self.model = model.with_task(
            name or self._free_name(), known, adapter, statistics, self.backbone.weights
        )
        return self.model.tasks[-1]

    def features(self, photos: Sequence[Path], adapters: Adapters, advance: Advance) -> Features:
        """Run un-augmented photos through the backbone and some experts."""
        recipe, batches = self._recipe, []
        for pixels in pixel_batches(
            [View(path) for path in photos], self.backbone.preprocessing, self.compute
        ):
            batches.append(
                extract_features(self.backbone, recipe.experts, adapters, pixels, recipe.placement)
            )
            advance(len(pixels) * self._passes(adapters.experts))
        features = join_features(batches)
        if not all(np.isfinite(part).all() for part in features):
            raise MoteError(
                "training gave features that are not numbers. Check the backbone's weights, and any "
                "--learning-rate."
            )
        return features

    def _has_room(self, experts: int) -> bool:
        return self._recipe.max_experts is None or experts < self._recipe.max_experts

    def _passes(self, experts: int) -> int:
        return 1 if self._recipe.experts == "token" else 1 + experts

    def _free_name(self) -> str:
        taken = {task.name for task in self.model.tasks}
        names = (f"task-{number}" for number in itertools.count(self.model.next_task_id + 1))
        return next(name for name in names if name not in taken)


def _refuse_changes(model: Model, options: TrainOptions) -> None:
    changes = options.recipe_changes
    for flag, asked, stored in (
        ("--size", options.size, model.size),
        ("--recipe", options.recipe, model.recipe.name),
        *(
            (f"--{key}", changes.get(key), getattr(model.recipe, key))
            for key in ("experts", "placement", "rank")
        ),
    ):
        if asked not in (None, stored):
            raise MoteError(
                f"the model in {model.folder} was started with {flag} {stored}, and cannot change to "
                f"{asked}. Leave {flag} out, or start another --model."
            )
