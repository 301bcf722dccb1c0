"""A finished run, read back as it stood after each task."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import Task, with_experts
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.features import Features, join_features, some_images
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.system.types import Integers
from mote_edge.train.experiments.folder import DESCRIPTION, RunFolder, read_json
from mote_edge.train.experiments.methods import RUNS
from mote_edge.train.rows import merge_experts, summarise


class Photos(NamedTuple):
    features: Features
    labels: Integers


class SavedRun:
    """Stages count from 1, and labels are the classes' places in the order learned."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.model, self.joint = folder, Model.open(folder.model), RUNS[folder.name].joint
        sizes = [stage["classes"] for stage in read_json(folder.experiment / DESCRIPTION)["stages"]]
        self.stages = len(sizes)
        self.stage_of_class = np.repeat(np.arange(self.stages), sizes)
        self.has_universal = self.model.recipe.rule.method.universal and not self.joint
        self._merged: dict[tuple[int, int], Statistics] = {}

    def photos(self, split: str, stage: int) -> Photos:
        """Give one stage's own photos, with all the features that were saved."""
        arrays = self.folder.arrays(f"{split}-{stage}.npz")
        labels = np.repeat(np.flatnonzero(self.stage_of_class == stage - 1), arrays.pop("counts"))
        return Photos(Features(**arrays), labels)

    def tasks(self, stage: int, limit: int | None = None) -> list[Task]:
        tasks = list(self.model.tasks[:stage])
        return (
            tasks
            if limit is None
            else tasks[:limit] + [replace(task, adapter=None) for task in tasks[limit:]]
        )

    def test(self, stage: int, limit: int | None = None) -> Photos:
        """Give the test photos of all classes so far, as that stage's graph would see them."""
        experts, everyone = len(with_experts(self.tasks(stage, limit))), len(with_experts(self.model.tasks))
        parts = []
        for index, (features, _) in enumerate(self._test[:stage]):
            # After the experts, a task's file has the universal adapter of its own stage and each later one.
            columns = [*range(experts)] + [everyone + stage - 1 - index] * self.has_universal
            rows = features.experts[:, columns] if experts else features.class_token[:, None]
            parts.append(features._replace(experts=rows))
        return Photos(join_features(parts), np.concatenate([each.labels for each in self._test[:stage]]))

    def class_statistics(self, stage: int, limit: int | None = None) -> ClassStatistics:
        """With a `limit`, give what training with `--max-experts` would have stored."""
        tasks = self.tasks(stage, limit)
        parts = self._statistics[: min(stage, limit or stage)]
        parts += (
            [self._without_expert(later, limit) for later in range(limit + 1, stage + 1)] if limit else []
        )
        name = f"head-{len(tasks)}.npz"
        head = (
            self.folder.arrays(name)["head"] if self.model.recipe.rows.alignment_epochs is not None else None
        )
        return ClassStatistics.of(tasks, Statistics.join(parts), head)

    def _without_expert(self, stage: int, limit: int) -> Statistics:
        if (stage, limit) not in self._merged:
            (features, labels), earlier, rows = self.photos("train", stage), self.class_statistics(limit), []
            features = features._replace(experts=features.experts[:, :limit])
            for known, label in zip(self.model.tasks[stage - 1].classes, np.unique(labels), strict=True):
                own = some_images(features, labels == label)
                rows.append(summarise(known.id, merge_experts(own, earlier), self.model.recipe, None))
            self._merged[stage, limit] = Statistics.join(rows)
        return self._merged[stage, limit]

    @cached_property
    def rule(self) -> Rule:
        """The model's own, as an export has it."""
        return self.model.recipe.rule_on(self.model.backbone, self._statistics[0].class_token.means.shape[1])

    @cached_property
    def _test(self) -> list[Photos]:
        return [self.photos("test", stage) for stage in range(1, self.stages + 1)]

    @cached_property
    def _statistics(self) -> list[Statistics]:
        """Each task's statistics, without the large covariances that only TUNA's alignment reads."""
        loaded = (self.model.statistics([task]) for task in self.model.tasks)
        return [
            replace(each, training={key: rows for key, rows in each.training.items() if key == "head"})
            for each in loaded
        ]
