"""The slow half of an experiment: training each run, and saving what its experts say of every photo."""

import hashlib
import json
import logging
import platform
import statistics
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE
from mote_edge.models.recipe import recipe_for
from mote_edge.models.store.model import Model
from mote_edge.runtime.package.manifest import MANIFEST
from mote_edge.runtime.package.staging import writing
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import Advance, progress
from mote_edge.runtime.system.types import Arrays
from mote_edge.runtime.system.wording import count
from mote_edge.train.compute import Compute
from mote_edge.train.data.checking import ClassPhotos
from mote_edge.train.data.loading import View
from mote_edge.train.experiments.folder import (
    DESCRIPTION,
    RunFolder,
    agree,
    read_json,
    refuse_difference,
    write_json,
)
from mote_edge.train.experiments.methods import RUNS, Row, rows_of
from mote_edge.train.experiments.protocol import Dataset, Stage, as_one_stage, cut_into_stages, read_datasets
from mote_edge.train.experiments.saved import SavedRun
from mote_edge.train.experiments.scoring import branches_of, score_row
from mote_edge.train.experiments.settings import METHODS, Settings
from mote_edge.train.trainer import Trainer, TrainOptions, training

log = logging.getLogger(__name__)

_TIMED_CALLS = 7


def run_experiment(
    settings: Settings, out: Path, device: str = "auto", micro_batch: int | None = None
) -> None:
    """Train and score whatever `out` still lacks of the settings' methods and seeds."""
    if settings.limits and "mote" not in settings.methods:
        raise MoteError("--limits is for adapter-limited MoTE. Add mote to --methods, or leave --limits out.")
    protocol, datasets = settings.protocol, read_datasets(settings.protocol)
    stages = {seed: cut_into_stages(datasets, protocol, seed) for seed in settings.seeds}
    tasks = len(stages[settings.seeds[0]])
    limits = sorted({limit for limit in settings.limits if limit < tasks})
    if len(limits) < len(set(settings.limits)):
        log.info("with %s, a limit of %d or more is MoTE itself", count(tasks, "task"), tasks)
    common = TrainOptions(protocol.backbone, protocol.size, device=device, micro_batch=micro_batch)
    runs = {
        name: replace(
            common,
            recipe=RUNS[name].recipe,
            changes=({} if name == "frozen" else settings.changes) | RUNS[name].fixed,
        )
        for name in (METHODS[method] for method in settings.methods)
    }
    with writing(out):
        _describe(out, settings, datasets, stages[settings.seeds[0]])
        for name, options in runs.items():
            _bind(out, name, options, settings)
        for seed in settings.seeds:
            for name, options in runs.items():
                rows = rows_of(name, limits, settings.methods)
                _complete(RunFolder(out, seed, name), replace(options, seed=seed), stages[seed], rows)


def _describe(out: Path, settings: Settings, datasets: list[Dataset], stages: list[Stage]) -> None:
    """Record the protocol, or hold the folder to the one that it has."""
    protocol, path = settings.protocol, out / DESCRIPTION
    if not path.exists() and any(out.glob("[!.]*")):
        raise MoteError(f"{out} holds other files than an experiment's. Give another --out.")
    spec, _ = find_backbone(protocol.backbone or DEFAULT_BACKBONE)
    if not _started(out, "*"):
        path.unlink(missing_ok=True)
    shared = {
        **{key: value for key, value in asdict(protocol).items() if key != "backbone"},
        "data": [each.name for each in datasets],
        "size": protocol.size or spec.default_size,
        "backbone_weights": spec.sha256[:16],
        "photos": _census(datasets),
    }
    agree(path, shared)
    description = read_json(path)
    quoted = description.get("quoted", {})
    for key, lines in settings.quoted.items():
        earlier = quoted.get(key, [])
        quoted[key] = earlier if set(lines) <= set(earlier) else earlier + lines
    shape = [{"data": stage.dataset, "classes": len(stage.train)} for stage in stages]
    write_json(path, description | {"cut": protocol.cut, "stages": shape, "quoted": quoted})


def _bind(out: Path, name: str, options: TrainOptions, settings: Settings) -> None:
    """Hold all of a run's seeds to one recipe, those of earlier commands too."""
    wanted = recipe_for(str(options.recipe), options.recipe_changes).to_json()
    started = _started(out, name)
    for folder in started:
        stored = Model.open(folder / "model").recipe.to_json()
        chosen = (
            {}
            if "framing" in options.changes or options.recipe != "default"
            else {"framing": stored["framing"]}
        )
        refuse_difference(folder, stored, wanted | chosen)
    new = sorted({RunFolder(out, seed, name).path for seed in settings.seeds} - set(started))
    for folder in started + new:
        if folder in new:
            write_json(folder / "recipe.json", wanted)
            (folder / "ridge.json").unlink(missing_ok=True)
        if name == "frozen" and "ridge" in settings.methods:
            agree(folder / "ridge.json", {"projection": settings.projection})


def _started(out: Path, name: str) -> list[Path]:
    """List the runs that have learned a task. A start that failed before that binds nothing."""
    return sorted(path.parent.parent for path in out.glob(f"seed-*/{name}/model/{MANIFEST}"))


def _census(datasets: Sequence[Dataset]) -> str:
    """Identify the classes and their numbers of photos, wherever the folders lie."""
    counts = [(name, len(each.train[name]), len(each.test[name])) for each in datasets for name in each.train]
    digest = hashlib.sha256(json.dumps(counts).encode()).hexdigest()[:8]
    return f"{sum(each[1] for each in counts)} + {sum(each[2] for each in counts)} ({digest})"


def _complete(folder: RunFolder, options: TrainOptions, stages: list[Stage], rows: list[Row]) -> None:
    log.info("seed %d: %s", folder.seed, folder.name)
    with training(folder.model, options) as trainer:
        run = _Run(folder, trainer, stages)
        run.train()
        run.extract(max((row.limit or 0 for row in rows if row.limit or row.decide == "ridge"), default=None))
        saved, timed = SavedRun(folder), folder.read("timing.json")
        if untimed := {each for row in rows if str(each := branches_of(row, saved)) not in timed}:
            run.time(untimed)
    for row in rows:
        if row.name not in folder.read("rows.json"):
            folder.update("rows.json", {row.name: score_row(row, saved)})


class _Run:
    def __init__(self, folder: RunFolder, trainer: Trainer, stages: list[Stage]) -> None:
        self._folder, self._trainer, self._stages = folder, trainer, stages
        self._recipe = trainer.model.recipe

    def train(self) -> None:
        trainer = self._trainer
        stages = [as_one_stage(self._stages)] if RUNS[self._folder.name].joint else self._stages
        left = [stage.train for stage in stages[len(trainer.model.tasks) :]]
        if not trainer.model.tasks:
            trainer.frame(stages[0].train)
        with progress("training", sum(map(trainer.work, left, range(len(left))))) as advance:
            for index, stage in enumerate(stages):
                if index == len(trainer.model.tasks):
                    trainer.add(stage.train, None, advance)
                if self._recipe.rows.alignment_epochs is not None:
                    self._folder.keep(f"head-{index + 1}.npz", partial(self._head, index + 1))

    def _head(self, tasks: int) -> Arrays:
        model = self._trainer.model
        return {"head": np.asarray(model.class_statistics(model.tasks[:tasks]).head)}

    def extract(self, limit: int | None) -> None:
        """Save the test photos' features, and the training photos' that limits up to `limit` need."""
        model, jobs = self._trainer.model, {}
        experts = model.adapters(model.tasks)
        universal = [
            experts.part(slice(tasks)).universal()
            for tasks in range(1, len(model.tasks) + 1)
            if experts and self._recipe.rule.method.universal and not RUNS[self._folder.name].joint
        ]
        for index, stage in enumerate(self._stages):
            jobs[f"test-{index + 1}.npz"] = (
                stage.test,
                experts and Adapters.stack([experts, *universal[index:]]),
            )
            seen = None if limit is None else min(limit, index)
            if seen or limit == 0:
                first = experts.part(slice(seen)) if experts and seen else None
                name = f"train-{index + 1}.npz"
                if self._folder.has(name) and self._folder.arrays(name)["experts"].shape[1] < (seen or 0):
                    (self._folder.path / name).unlink()
                jobs[name] = stage.train, first
        jobs = {name: job for name, job in jobs.items() if not self._folder.has(name)}
        passes = self._trainer.extractor.passes
        work = sum(
            sum(map(len, photos.values())) * passes(adapters.experts if adapters else 0)
            for photos, adapters in jobs.values()
        )
        with progress("saving features", work) as advance:
            for name, (photos, adapters) in jobs.items():
                self._folder.keep(name, partial(self._features, photos, adapters, advance))

    def _features(self, classes: ClassPhotos, adapters: Adapters | None, advance: Advance) -> Arrays:
        features = self._trainer.extractor.features(
            [photo for each in classes.values() for photo in each], adapters, advance
        )
        return {**features.arrays(), "counts": np.array(list(map(len, classes.values())))}

    @torch.no_grad()
    def time(self, branch_counts: set[int]) -> None:
        """Time PyTorch on one image, for each number of experts that some row reads."""
        model, extractor, compute = self._trainer.model, self._trainer.extractor, self._trainer.compute
        (pixels,) = extractor.loader.batches([View(next(iter(self._stages[0].test.values()))[0].path)])
        adapters, times = model.adapters(model.tasks, universal=True), {}
        for experts in sorted(branch_counts):
            branch, seconds = (
                extractor.experts(adapters.part(slice(experts))) if adapters and experts else None,
                [],
            )
            for _ in range(_TIMED_CALLS):
                start = time.perf_counter()
                if branch and self._folder.name != "default":  # the papers read no frozen feature
                    extractor.network(pixels, branch).cpu()
                else:
                    extractor.network.features(pixels, branch)
                seconds.append(time.perf_counter() - start)
            times[str(experts)] = 1000 * statistics.median(seconds)
        self._folder.update("timing.json", {"device": _device_name(compute), **times})


def _device_name(compute: Compute) -> str:
    if compute.device.type == "cuda":
        return torch.cuda.get_device_name(compute.device)
    return f"{count(torch.get_num_threads(), 'thread')} of an {platform.machine()} CPU"
