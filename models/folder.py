"""The model folder: a manifest, and for each task files of its own that are never rewritten."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch

from mote_edge.models.adapters import Adapters
from mote_edge.models.alignment import extend_head
from mote_edge.models.backbone import Backbone
from mote_edge.models.checkpoints import BackboneSpec, fetch_weights, find_backbone, local_weights
from mote_edge.models.recipe import Recipe
from mote_edge.runtime.arrays import Floats
from mote_edge.runtime.bundle.catalogue import KnownClass, Task, classes_of
from mote_edge.runtime.bundle.staging import Staging
from mote_edge.runtime.bundle.store import Format, Json, read_manifest, sha256_of
from mote_edge.runtime.decisions.knowledge import Knowledge
from mote_edge.runtime.decisions.statistics import Statistics
from mote_edge.runtime.errors import MoteError

MODEL = Format(
    noun="model",
    version=2,
    if_missing="Make one with `mote-edge train add IMAGES`, or name its folder with --model.",
    if_damaged="Restore it from a copy, or train a new one in another folder.",
)


@dataclass(frozen=True)
class Model:
    """One state of a model folder."""

    folder: Path
    backbone: BackboneSpec
    size: int
    recipe: Recipe
    tasks: tuple[Task, ...] = ()
    next_task_id: int = 0
    next_class_id: int = 0
    backbone_file: str | None = None
    """The folder's own copy of weights that the hub does not hold."""
    head: Json | None = None
    """TUNA's aligned head: its `file`, and the `statistics` files of each task that it was derived from."""
    files: Json = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path) -> Model:
        manifest = read_manifest(folder, MODEL)
        with MODEL.parsing(folder):
            return cls(
                folder=folder,
                backbone=BackboneSpec.from_json(manifest["backbone"]),
                size=manifest["size"],
                recipe=Recipe.from_json(manifest["recipe"]),
                tasks=tuple(map(Task.from_json, manifest["tasks"])),
                next_task_id=manifest["next_task_id"],
                next_class_id=manifest["next_class_id"],
                backbone_file=manifest["backbone_file"],
                head=manifest.get("head"),
                files=manifest["files"],
            )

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
        return Backbone(self.backbone, weights, self.size)

    def adapters(self, tasks: Sequence[Task]) -> Adapters | None:
        """Stack the experts of those of `tasks` that have one."""
        loaded = [safetensors.torch.load_file(self.folder / task.adapter) for task in tasks if task.adapter]
        return Adapters.stack([Adapters(**tensors) for tensors in loaded]) if loaded else None

    def branches(self, tasks: Sequence[Task], backbone: Backbone, *, universal: bool = False) -> Adapters:
        """Give the rows of the expert axis: the experts, or one that changes nothing; then their merger."""
        adapters = self.adapters(tasks)
        if adapters is None:
            blank = Adapters.untrained(len(backbone.blocks), backbone.width, self.recipe.rank)
            adapters = blank._replace(down=0 * blank.down.abs())
        return Adapters.stack([adapters, adapters.universal()]) if universal else adapters

    def statistics(self, tasks: Sequence[Task]) -> Statistics:
        loaded = (
            safetensors.numpy.load_file(self.folder / name) for task in tasks for name in task.statistics
        )
        return Statistics.join([Statistics.from_arrays(arrays) for arrays in loaded])

    def knowledge(self, tasks: Sequence[Task]) -> Knowledge:
        statistics = self.statistics(tasks)
        return Knowledge.of(tasks, statistics, self._aligned_head(tasks, statistics))

    def _aligned_head(self, tasks: Sequence[Task], statistics: Statistics) -> Floats | None:
        """Align the head task after task, going on from the stored one where that is of the same tasks."""
        if self.recipe.alignment_epochs is None:
            return None
        head, done = None, 0
        if self.head and self.head["statistics"] == _sources(tasks[: len(self.head["statistics"])]):
            head = safetensors.numpy.load_file(self.folder / self.head["file"])["head"]
            done = len(self.head["statistics"])
        for count in range(done + 1, len(tasks) + 1):
            so_far = statistics.rows(slice(len(classes_of(tasks[:count]))))
            head = extend_head(head, so_far, self.recipe.alignment_epochs)
        return head

    def with_task(
        self,
        name: str,
        classes: Sequence[KnownClass],
        adapter: Adapters | None,
        statistics: Statistics,
        weights: Path,
    ) -> Model:
        """Commit one more task, and give the new state. Call it inside `writing(folder)`."""
        with Staging(self.folder, MODEL) as staging:
            backbone_file, adapter_file, head = self.backbone_file, None, None
            if backbone_file is None and self.backbone.repository is None:
                suffix = Path(self.backbone.filename).suffix
                backbone_file = staging.add("backbone", suffix, weights.read_bytes())
            if adapter is not None:
                adapter_file = staging.add(
                    "adapter", ".safetensors", safetensors.torch.save(adapter._asdict())
                )
            statistics_data = safetensors.numpy.save(statistics.to_arrays())
            statistics_file = staging.add("statistics", ".safetensors", statistics_data)
            task = Task(self.next_task_id, name, tuple(classes), adapter_file, (statistics_file,))
            tasks = (*self.tasks, task)
            if self.recipe.alignment_epochs is not None:
                everything = Statistics.join([*(self.statistics([each]) for each in self.tasks), statistics])
                data = safetensors.numpy.save({"head": np.asarray(self._aligned_head(tasks, everything))})
                head = {"file": staging.add("head", ".safetensors", data), "statistics": _sources(tasks)}
            model = replace(
                self,
                tasks=tasks,
                next_task_id=task.id + 1,
                next_class_id=max(known.id for known in classes) + 1,
                backbone_file=backbone_file,
                head=head,
            )
            content = {key: value for key, value in asdict(model).items() if key not in ("folder", "files")}
            manifest = staging.describe(content, kept_files=self.files)
            staging.commit()
        return replace(model, files=manifest["files"])


def _sources(tasks: Sequence[Task]) -> list[list[str]]:
    return [list(task.statistics) for task in tasks]
