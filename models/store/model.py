"""The model folder: a manifest, and files that are never rewritten."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import fetch_weights, find_backbone, find_cnn, local_weights
from mote_edge.models.backbone.spec import BackboneSpec
from mote_edge.models.presets import preset_named
from mote_edge.models.recipe import Recipe
from mote_edge.models.store.history import Change, bounded
from mote_edge.runtime.classes.catalogue import (
    FIRST_LOCAL_ID,
    KnownClass,
    Task,
    Tasks,
    check_class_count,
    classes_of,
    head_files,
    ids_of,
    only,
    overlay,
    with_head_files,
)
from mote_edge.runtime.classes.clusters import by_class
from mote_edge.runtime.classes.row_files import read_rows, write_rows
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.heads.head import head_named
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.package.manifest import MANIFEST, Format, read_manifest, sha256_of
from mote_edge.runtime.package.migrations.manifests import VERSION, model_arrays, present_model
from mote_edge.runtime.package.staging import Staging
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays, Floats, Json

MODEL = Format(
    noun="model",
    version=VERSION,
    if_missing="Make one with `mote-edge train add IMAGES`, or name its folder with --model.",
    if_damaged="Restore it from a copy, or train a new one in another folder.",
)
_OWN_FILE = re.compile(r"(adapter|statistics|objects|head|backbone)-[0-9a-f]{16}\.(safetensors|npz|bin)")
Summaries = Mapping[str, Mapping[str, Arrays]]
"""By class name, and then by head: what the heads other than labelling have learned."""


@dataclass(frozen=True)
class Model:
    """One state of a model folder."""

    folder: Path
    backbone: BackboneSpec
    size: int
    recipe: Recipe
    tasks: Tasks = ()
    next_task_id: int = 0
    next_class_id: int = 0
    backbone_file: str | None = None
    """The folder's own copy of weights that the hub does not hold."""
    cnn_file: str | None = None
    """The same for the small CNN."""
    head: Json | None = None
    """TUNA's aligned head: its `file`, and the `sources` that it was derived from, a hash for each task."""
    history: tuple[Change, ...] = ()
    """The changes that can be undone, oldest first."""
    files: Json = field(default_factory=dict)
    precision: str = "fp32"
    """The precision of an export that is given none. A preset sets it."""

    @classmethod
    def open(cls, folder: Path) -> Model:
        model = cls._read(folder)
        if not model.next_task_id:
            raise MoteError(f"no model in {folder}: its first task was not finished. {MODEL.if_missing}")
        return model

    @classmethod
    def find(cls, folder: Path) -> Model | None:
        """Open the model in a folder, or give None if one may be started there."""
        if (folder / MANIFEST).exists():
            model = cls._read(folder)
            return model if model.next_task_id else None
        if _own_files(folder):
            raise MODEL.damaged(folder, f"{MANIFEST} is missing")
        return None

    @classmethod
    def _read(cls, folder: Path) -> Model:
        stored = read_manifest(folder, MODEL)
        with MODEL.parsing(folder):
            manifest = present_model(stored)
            return cls(
                folder=folder,
                backbone=BackboneSpec.from_json(manifest["backbone"]),
                size=manifest["size"],
                recipe=Recipe.from_json(manifest["recipe"]),
                tasks=tuple(map(Task.from_json, manifest["tasks"])),
                next_task_id=manifest["next_task_id"],
                next_class_id=manifest["next_class_id"],
                backbone_file=manifest["backbone_file"],
                cnn_file=manifest["cnn_file"],
                head=manifest["head"],
                history=tuple(map(Change.from_json, manifest["history"])),
                files=manifest["files"],
                precision=manifest["precision"],
            )

    def with_preset(self, name: str, *, any_backbone: bool = False) -> Model:
        """Take a preset's precision. Its size and backbone must be the model's, since those cannot change."""
        preset = preset_named(name)
        if self.size != (size := self.backbone.nearest_size(preset.size)):
            raise MoteError(
                f"--preset {name} is for {size} px, and the model in {self.folder} was started at "
                f"{self.size}. Leave --preset out and export with --precision {preset.precision}, or start "
                f"another --model with `train add --preset {name}`."
            )
        if not any_backbone and preset.needs_another(self.backbone.name):
            raise MoteError(
                f"--preset {name} is for {preset.backbone}, and the model in {self.folder} was started on "
                f"{self.backbone.name}. Leave --preset out, or start another --model."
            )
        return replace(self, precision=preset.precision_for(self.recipe))

    def load_backbone(self, given: str | None = None) -> Backbone:
        """Load the weights that the model was trained on. `given` is `--backbone`, which must be those."""
        if given is not None and given != self.backbone.name:
            weights = local_weights(Path(given)) if Path(given).exists() else find_backbone(given)[1]
            if sha256_of(weights) != self.backbone.sha256:
                raise MoteError(
                    f"the model in {self.folder} was trained on the backbone {self.backbone.name}, and "
                    f"{given} has other weights. Leave --backbone out, or start another --model."
                )
        elif self.backbone_file is not None:
            weights = self.folder / self.backbone_file
        else:
            weights = fetch_weights(self.backbone)
        shared = self.shared_adapter and self._adapter(self.shared_adapter)
        return self.backbone_from(weights).sharing(shared or None)

    def backbone_from(self, weights: Path) -> Backbone:
        """Load a file of the backbone's weights as this model reads it, with no shared adapter."""
        cnn = self.folder / self.cnn_file if self.cnn_file else None
        if self.recipe.reading.centre_means:  # the papers' recipes have no use for it
            cnn = cnn or find_cnn(self.backbone, weights)
        return Backbone(self.backbone, weights, self.size, self.recipe.reading, cnn)

    @property
    def shared_adapter(self) -> str | None:
        """The file of the adapter that the first task trained for all tasks. It goes when no task is left."""
        return self.tasks[0].shared_adapter if self.tasks else None

    def arrays(self, file: str) -> Arrays:
        return model_arrays(self.folder / file)

    def _adapter(self, file: str) -> Adapters:
        return Adapters(**self.arrays(file))

    def adapters(self, tasks: Sequence[Task], *, universal: bool = False) -> Adapters | None:
        """Stack the experts that some tasks have and then, if asked, TUNA's universal adapter."""
        if not (loaded := [self._adapter(task.adapter) for task in tasks if task.adapter]):
            return None
        adapters = Adapters.stack(loaded)
        return Adapters.stack([adapters, adapters.universal()]) if universal else adapters

    def statistics(self, tasks: Sequence[Task]) -> Statistics:
        return read_rows(tasks, self.arrays)

    def class_statistics(self, tasks: Sequence[Task]) -> ClassStatistics:
        stats = ClassStatistics.of(tasks, self.statistics(tasks))
        if self.recipe.rows.alignment_epochs is None:
            return stats
        return replace(stats, head=self._aligned_head(tasks, stats.statistics))

    def _aligned_head(self, tasks: Sequence[Task], classes: Statistics) -> Floats:
        """Align the head task after task, going on from the stored one where that is of the same tasks."""
        from mote_edge.models.alignment import extend_head  # which needs torch

        head, done = None, 0
        if self.head and (stored := self.head["sources"]) and stored == _sources(tasks[: len(stored)]):
            head, done = self.arrays(self.head["file"])["head"], len(stored)
        for count in range(done + 1, len(tasks) + 1):
            so_far = classes.rows(slice(len(classes_of(tasks[:count]))))
            head = extend_head(head, so_far, self.recipe.rows.alignment_epochs or 0)
        return np.asarray(head)

    @property
    def remembered(self) -> Tasks:
        """The tasks, and the parts of tasks that the history holds."""
        return (*self.tasks, *(task for change in self.history for task in change.tasks))

    def with_task(
        self,
        name: str,
        classes: Sequence[KnownClass],
        adapter: Adapters | None,
        statistics: Statistics,
        backbone: Backbone,
        photos: Mapping[str, str] | None = None,
        summaries: Summaries | None = None,
    ) -> Model:
        """Commit one more task, which was learned on `backbone`, and give the new state."""
        check_class_count(len(ids_of(self.tasks)) + len(classes))
        if not self.next_task_id:
            # With a manifest there first, files that have none can only be a model that lost it.
            with Staging(self.folder, MODEL) as staging:
                self.commit(staging)
        with Staging(self.folder, MODEL) as staging:
            backbone_file = self.backbone_file
            if backbone_file is None and self.backbone.repository is None:
                suffix = Path(self.backbone.filename).suffix
                backbone_file = staging.add("backbone", suffix, backbone.file.read_bytes())
            cnn_file = self.cnn_file
            if cnn_file is None and backbone.cnn_file and self.backbone.repository is None:
                cnn_file = staging.add("backbone", ".safetensors", backbone.cnn_file.read_bytes())
            own, shared = (
                _stage_adapter(staging, adapter),
                self.shared_adapter or _stage_adapter(staging, backbone.shared),
            )
            task = Task(self.next_task_id, name, tuple(classes), own, (), shared)
            task = self._with_summaries(write_rows(task, statistics, staging.add_arrays), summaries, staging)
            return replace(
                self.after(Change("add", (task,), photos=photos or {}), (*self.tasks, task)),
                next_task_id=task.id + 1,
                next_class_id=max(
                    [self.next_class_id, *(e.id + 1 for e in classes if e.id < FIRST_LOCAL_ID)]
                ),
                backbone_file=backbone_file,
                cnn_file=cnn_file,
            ).commit(staging)

    def with_clusters(
        self,
        clusters: Statistics,
        photos: Mapping[str, str] | None = None,
        classes: Tasks = (),
        summaries: Summaries | None = None,
    ) -> Model:
        """Commit rows that take the place of all earlier rows of their classes, and give the new state.

        `classes` has those classes as they are to be, if more changes than their rows. `summaries` are added
        to what some of them have.
        """
        before = only(self.tasks, clusters.class_ids.tolist())
        with Staging(self.folder, MODEL) as staging:
            written = (write_rows(task, clusters, staging.add_arrays) for task in classes or before)
            parts = tuple(self._with_summaries(task, summaries, staging) for task in written)
            change = Change("extend", before, photos=photos or {})
            return self.after(change, overlay(self.tasks, parts)).commit(staging)

    def summary(self, known: KnownClass, head: str) -> Arrays | None:
        """Give what a head other than labelling keeps of a class."""
        return self.arrays(known.heads[head]) if head in known.heads else None

    def _with_summaries(self, task: Task, summaries: Summaries | None, staging: Staging) -> Task:
        for known in task.classes:
            for head, new in (summaries or {}).get(known.name, {}).items():
                with MODEL.parsing(self.folder):
                    parts = [*filter(None, [self.summary(known, head)]), new]
                    joined = head_named(head).join(parts, self.backbone.sha256)
                task = with_head_files(task, head, {known.id: staging.add_arrays("objects", joined or new)})
        return task

    def after(self, change: Change, tasks: Tasks) -> Model:
        """Give the state that a change leads to, not yet committed."""
        return replace(self, tasks=tasks, history=bounded((*self.history, change)))

    def commit(self, staging: Staging) -> Model:
        """Make this state the folder's, and delete files that it does not need. Call it inside `writing`."""
        model = replace(self, head=self._staged_head(staging))
        needed = {model.backbone_file, model.cnn_file, model.head["file"] if model.head else None}
        for task in model.remembered:
            needed.update((task.adapter, task.shared_adapter, *task.statistics, *head_files([task])))
        content = {key: value for key, value in asdict(model).items() if key not in ("folder", "files")}
        content["recipe"] = model.recipe.to_json()
        kept = {file: entry for file, entry in self.files.items() if file in needed}
        files = staging.describe(content, kept_files=kept)["files"]
        staging.commit()
        for path in _own_files(self.folder):
            if path.name not in files:
                path.unlink()
        return replace(model, files=files)

    def _staged_head(self, staging: Staging) -> Json | None:
        if self.recipe.rows.alignment_epochs is None or not self.tasks:
            return None
        if self.head and self.head["sources"] == _sources(self.tasks):
            return self.head

        def read(file: str) -> Arrays:
            return model_arrays((staging.path if (staging.path / file).exists() else self.folder) / file)

        head = self._aligned_head(self.tasks, by_class(read_rows(self.tasks, read)))
        return {"file": staging.add_arrays("head", {"head": head}), "sources": _sources(self.tasks)}


def _stage_adapter(staging: Staging, adapter: Adapters | None) -> str | None:
    return None if adapter is None else staging.add_arrays("adapter", adapter._asdict())


def _sources(tasks: Sequence[Task]) -> list[str]:
    """Hash each task's class ids and files, to tell whether a stored head is still of these tasks."""
    places = (json.dumps([ids_of([task]), task.statistics]) for task in tasks)
    return [hashlib.sha256(each.encode()).hexdigest()[:16] for each in places]


def _own_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if _OWN_FILE.fullmatch(path.name)]
