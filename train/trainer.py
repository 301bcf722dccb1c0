"""Adding tasks, and more photos of known classes, to a model folder."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import torch

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.models.backbone.network import Network
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE
from mote_edge.models.presets import Preset, preset_named
from mote_edge.models.recipe import recipe_for
from mote_edge.models.store.editing import classes_named
from mote_edge.models.store.model import Model, Summaries
from mote_edge.runtime.classes.catalogue import KnownClass, Task, classes_of, with_experts
from mote_edge.runtime.classes.clusters import clusters_of, with_lessons
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.package.staging import writing
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import Advance
from mote_edge.runtime.system.scratch import clear_abandoned
from mote_edge.runtime.system.types import Floats, Json
from mote_edge.runtime.system.wording import count, some
from mote_edge.train.compute import Compute
from mote_edge.train.data.checking import ClassPhotos, Photo
from mote_edge.train.data.held_out import Split, hold_out
from mote_edge.train.data.loading import Loader
from mote_edge.train.features import Extractor
from mote_edge.train.fit.adapter import fitting_work
from mote_edge.train.fit.shared_adapter import Sharing, plan_sharing
from mote_edge.train.fit.views import framing_for, may_mirror, warn_if_cropped
from mote_edge.train.fitter import Fitter
from mote_edge.train.routed_expert import try_expert
from mote_edge.train.rows import Further, merge_experts, summarise_class

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainOptions:
    """What the user asked for. None leaves a setting to the model or, for a new one, to the default."""

    backbone: str | None = None
    size: int | None = None
    epochs: int | None = None
    seed: int = 1993
    device: str = "auto"
    micro_batch: int | None = None
    recipe: str | None = None
    changes: Json = field(default_factory=dict)
    """Other fields of the recipe, by name."""
    preset: str | None = None
    find: bool | None = None
    """Whether classes are taught to be found. None is where the photos have boxes."""
    tiles: int = 1

    @property
    def recipe_changes(self) -> Json:
        changes = {"epochs": self.epochs, **self.changes}
        return {key: value for key, value in changes.items() if value is not None}


@dataclass(frozen=True)
class Learned:
    """What a change from photos leaves for its report."""

    classes: ClassPhotos
    held_out: ClassPhotos
    spared: Statistics
    """The classes' clusters as they would be without the held-out photos."""
    expert: str | None = None
    """Whether a new task got an expert, and why, where that is not as the recipe always does."""


@contextmanager
def training(folder: Path, options: TrainOptions) -> Iterator[Trainer]:
    """Open or start the model in a folder, as its only writer."""
    compute = Compute.choose(options.device, options.micro_batch)
    if compute.device.type == "cuda":
        log.info("training on %s", torch.cuda.get_device_name(compute.device))
    clear_abandoned()
    with writing(folder), compute.naming_the_flag_to_lower():
        yield Trainer(folder, options, compute)


class Trainer:
    def __init__(self, folder: Path, options: TrainOptions, compute: Compute) -> None:
        self._options, self.compute = options, compute
        self._new_weights: Path | None = None
        if found := Model.find(folder):
            _refuse_changes(found, options)
            if options.preset and not options.size:
                found = found.with_preset(options.preset, any_backbone=options.backbone is not None)
            self.model = found
        else:
            preset = preset_named(options.preset) if options.preset else Preset(DEFAULT_BACKBONE, 0, "auto")
            spec, self._new_weights = find_backbone(options.backbone or preset.backbone)
            recipe = recipe_for(options.recipe or "default", options.recipe_changes)
            recipe = recipe if options.size else preset.applied_to(recipe)
            spec = recipe.applied_to(spec)
            size = options.size or (spec.nearest_size(preset.size) if preset.size else spec.default_size)
            self.model = Model(folder, spec, size, recipe, precision=preset.precision_for(recipe))
        self._recipe = self.model.recipe.changed(**options.recipe_changes)
        # A limit stays with the model. Other flags are for this run alone.
        self.model = replace(
            self.model, recipe=self.model.recipe.changed(max_experts=self._recipe.adapters.max_experts)
        )

    @cached_property
    def extractor(self) -> Extractor:
        model = self.model
        if self._new_weights is None:
            backbone = model.load_backbone(self._options.backbone)
        else:
            backbone = model.backbone_from(self._new_weights)
        loader = Loader(backbone.preprocessing, self.compute)
        return Extractor(Network(backbone).to(self.compute.device), loader, self._recipe.adapters)

    @property
    def backbone(self) -> Backbone:
        return self.extractor.network.backbone

    @property
    def _fitter(self) -> Fitter:
        return Fitter(self.extractor, self.model, self.compute, self._options.seed)

    def check(
        self, classes: Collection[str], name: str | None = None, background: Collection[str] = ()
    ) -> None:
        """Refuse a task whose name or classes the model has already."""
        known = classes_of(self.model.tasks)
        clashes = [f'{each.name} (task "{task.name}")' for each, task in known if each.name in classes]
        if clashes:
            raise MoteError(
                f"the model in {self.model.folder} already knows {some(clashes, 5)}. Add photos to a known "
                "class with `mote-edge train extend`, or take those folders out or rename them."
            )
        if any(task.name == name for task in self.model.tasks):
            raise MoteError(f'the model already has a task called "{name}". Give another with --task.')
        if strangers := sorted(set(background) - set(classes)):
            raise MoteError(
                f'--background "{strangers[0]}" is not one of the class folders: {some(list(classes))}.'
            )

    def frame(self, classes: ClassPhotos) -> None:
        """Let a new model's photos choose its framing, unless the user or a paper's recipe has."""
        recipe, asked = self.model.recipe, "framing" in self._options.recipe_changes
        if asked or recipe.is_published or recipe.reading.framing == "whole":
            return
        if self._new_weights is None or self.model.tasks:
            warn_if_cropped(classes, self.extractor.network, self.compute)
        elif (framing := framing_for(classes, self.extractor.network, self.compute)) != "centre":
            self.model = replace(self.model, recipe=recipe.changed(framing=framing))
            self._recipe = self._recipe.changed(framing=framing)
            del self.extractor

    def work(self, classes: ClassPhotos, ahead: int = 0) -> float:
        """Estimate what `add` will report as done, in frozen passes, if `ahead` other tasks come first."""
        photos, experts = sum(map(len, classes.values())), len(with_experts(self.model.tasks)) + ahead
        work = sharing.work if not ahead and (sharing := self._sharing(classes)) else 0.0
        if self._recipe.adapters.routed:  # an expert, if there is need of one, shows its own progress
            return work + photos * (1 + self._recipe.rows.further_views)
        if self._why_no_expert(classes, experts):
            most = self._recipe.adapters.max_experts
            return work + photos * self.extractor.passes(experts if most is None else min(experts, most))
        return work + fitting_work(self._recipe, classes.values()) + photos * self.extractor.passes(1)

    def add(self, classes: ClassPhotos, name: str | None, advance: Advance) -> Task:
        """Learn one task from its photos alone, and commit it."""
        self.learn(classes, name, (), advance, measured=False)
        return self.model.tasks[-1]

    def learn(
        self,
        classes: ClassPhotos,
        name: str | None,
        background: Collection[str],
        advance: Advance,
        *,
        measured: bool,
        objects: Summaries | None = None,
    ) -> Learned:
        """Do what `add` does. If `measured`, also prepare for a report, which leaves the model the same."""
        self.check(classes, name, background)
        model = self.model
        known = [KnownClass(*each, each[1] in background) for each in enumerate(classes, model.next_class_id)]
        no_expert = self._why_no_expert(classes, len(with_experts(model.tasks)))
        recipe, sharing = self._recipe, self._sharing(classes)
        fits = recipe.schedule.epochs and (sharing or not (no_expert or recipe.adapters.routed))
        if (
            fits
            and recipe.sampling.mirror == "auto"
            and not may_mirror(classes, self.extractor.network, self.compute)
        ):
            recipe = recipe.changed(mirror="no")
            sharing = sharing and sharing._replace(recipe=sharing.recipe.changed(mirror="no"))
        split = self._split(classes) if measured or sharing or not no_expert else Split(classes, {})
        held_out = split.held_out if measured else {}
        if sharing:
            self._share(sharing, split.training, advance)
        routed, adapter, head = recipe.adapters.routed, None, dict[str, Floats]()
        if not (no_expert or routed):
            work = fitting_work(recipe, classes.values())
            adapter, head = self._fitter.fit(recipe, split.training, work, advance, self.extractor.of_experts)
        aside = split.held_out if routed else held_out
        extract = self._own_features(adapter, advance, aside)
        summaries = [
            summarise_class(
                each.id,
                classes[each.name],
                extract,
                self._recipe,
                aside.get(each.name, ()),
                head.get(each.name),
                self._further(advance),
            )
            for each in known
        ]
        whole, spared = map(Statistics.join, zip(*summaries, strict=True))
        outcome = no_expert and f"has prototypes alone: {no_expert}"
        if routed and not no_expert:
            adapter, (whole, spared), outcome = try_expert(
                self._fitter, self._recipe, known, classes, split, (whole, spared)
            )
        hashes = _hashes(known, classes)
        self.model = model.with_task(
            name or self._free_name(), known, adapter, whole, self.backbone, hashes, objects
        )
        return Learned(classes, held_out, spared, outcome)

    def extending_work(self, classes: ClassPhotos) -> float:
        """Estimate what `extend` will report as done."""
        tasks = classes_named(self.model, list(classes))
        every, views = len(with_experts(self.model.tasks)), self._recipe.rows.further_views
        return sum(
            len(classes[known.name]) * (self.extractor.passes(1 if task.adapter else every) + views)
            for known, task in classes_of(tasks)
        )

    def extend(self, classes: ClassPhotos, advance: Advance, objects: Summaries | None = None) -> Learned:
        """Give known classes a cluster from more photos, and commit it. No expert changes."""
        model, held_out, summaries = self.model, self._split(classes).held_out, []
        for task in classes_named(model, list(classes)):
            extract, stored = (
                self._own_features(model.adapters([task]), advance, held_out),
                model.statistics([task]),
            )
            for known in task.classes:
                photos, aside = classes[known.name], held_out.get(known.name, ())
                new = summarise_class(
                    known.id, photos, extract, self._recipe, aside, None, self._further(advance)
                )
                old = clusters_of(stored, [known.id])
                summaries.append([with_lessons(old, [each], may_wait=False)[0] for each in new])
        whole, spared = map(Statistics.join, zip(*summaries, strict=True))
        if rest := [name for name in objects or () if name not in classes]:
            whole = Statistics.join([whole, model.statistics(classes_named(model, rest))])
        hashes = _hashes([each for each, _ in classes_of(model.tasks)], classes)
        self.model = model.with_clusters(whole, hashes, summaries=objects)
        return Learned(classes, held_out, spared)

    def _why_no_expert(self, classes: ClassPhotos, experts: int) -> str | None:
        """Say why a task that comes after so many experts gets prototypes alone, if it does."""
        recipe = self._recipe
        if recipe.adapters.max_experts is not None and experts >= recipe.adapters.max_experts:
            return "the model is at its limit of experts"
        if recipe.adapters.routed and not recipe.schedule.epochs:
            return "it was given no epochs"
        if not (recipe.adapters.least_photos and recipe.schedule.epochs):  # which asks for an untrained one
            return None
        if len(classes) == 1:
            return "an expert learns to tell a task's classes apart, and this one has one class"
        if sum(len(photos) >= recipe.adapters.least_photos for photos in classes.values()) < 2:
            return f"an expert needs two classes of at least {count(recipe.adapters.least_photos, 'photo')}"
        return None

    def _split(self, classes: ClassPhotos) -> Split:
        """Choose the photos to measure on. The classes are sorted, so that their order changes no expert."""
        if not self._recipe.sampling.held_out:
            return Split(classes, {})
        return hold_out(dict(sorted(classes.items())), self._options.seed)

    def _sharing(self, classes: ClassPhotos) -> Sharing | None:
        return None if self.model.tasks else plan_sharing(self._recipe, classes.values(), self.backbone)

    def _share(self, plan: Sharing, training: ClassPhotos, advance: Advance) -> None:
        """Train the shared adapter, and see through it from now on."""
        own = self.extractor
        on = own.of(self.backbone.halved()) if plan.halved else (own.network, own.loader)
        shared, _ = self._fitter.fit(
            plan.recipe, training, plan.work, advance, on, from_means=True, teacher=plan.teacher
        )
        network = Network(self.backbone.sharing(shared)).to(self.compute.device)
        self.extractor = Extractor(network, own.loader, self._recipe.adapters)

    def _own_features(
        self, adapter: Adapters | None, advance: Advance, held_out: ClassPhotos
    ) -> Callable[[Sequence[Photo]], Features]:
        """Extract under a task's own expert or, if it has none, under a blend of the model's."""
        model, remember = self.model, {photo for photos in held_out.values() for photo in photos}
        extract = partial(self.extractor.features, advance=advance, remember=remember)
        if adapter is not None or self._recipe.adapters.routed or not with_experts(model.tasks):
            return partial(extract, adapters=adapter)
        experts, earlier = (
            model.adapters(model.tasks),
            ClassStatistics.of(model.tasks, model.statistics(model.tasks)),
        )
        return lambda photos: merge_experts(extract(photos, experts), earlier)

    def _further(self, advance: Advance) -> Further | None:
        views = self._recipe.rows.further_views
        return partial(self.extractor.further_descriptors, views=views, advance=advance) if views else None

    def _free_name(self) -> str:
        taken = {task.name for task in self.model.tasks}
        names = (f"task-{number}" for number in itertools.count(self.model.next_task_id + 1))
        return next(name for name in names if name not in taken)


def _hashes(known: Sequence[KnownClass], classes: ClassPhotos) -> dict[str, str]:
    given = (each for each in known if each.name in classes)
    return {str(each.id): " ".join(photo.hash for photo in classes[each.name]) for each in given}


def _refuse_changes(model: Model, options: TrainOptions) -> None:
    changes, adapters = options.recipe_changes, model.recipe.adapters
    for flag, asked, stored in (
        ("--size", options.size, model.size),
        ("--framing", changes.get("framing"), model.recipe.reading.framing),
        ("--recipe", options.recipe, model.recipe.name),
        ("--experts", changes.get("experts"), adapters.experts),
        ("--placement", changes.get("placement"), adapters.placement),
        ("--rank", changes.get("rank"), adapters.rank),
    ):
        if asked not in (None, stored):
            raise MoteError(
                f"the model in {model.folder} was started with {flag} {stored}, and cannot change to "
                f"{asked}. Leave {flag} out, or start another --model."
            )
