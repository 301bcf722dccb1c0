"""The quick half of an experiment: one row's answers after each task, from saved features."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.catalogue import with_experts
from mote_edge.runtime.encoder.features import Features, dot, unit
from mote_edge.runtime.heads.label.accuracy import Tally, best_classes
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.routing import MOST_ROUTED
from mote_edge.runtime.heads.label.rules import Rule, Scorer, own_scorer
from mote_edge.runtime.system.types import Floats, Integers, Json, Mask
from mote_edge.train.experiments.cascade import deployed_scorer
from mote_edge.train.experiments.methods import Row
from mote_edge.train.experiments.saved import SavedRun

_FLOAT_BYTES = 4


class _Decision(NamedTuple):
    stage: int
    score: Scorer
    values: int
    """How many numbers it needs stored for the classes."""


def score_row(row: Row, saved: SavedRun) -> Json:
    """Give a row's results for one seed. A stage that was not measured has null."""
    accuracy: list[float | None] = [None] * saved.stages
    matrix: list[list[float] | None] = [None] * saved.stages
    for stage, score, values in _decisions(row, saved):  # noqa: B007 (the last stage's are read below)
        features, labels = saved.test(stage, row.limit)
        start = time.perf_counter()
        answers, kept = best_classes(score, features)
        seconds, true_stage = time.perf_counter() - start, saved.stage_of_class[labels]
        tally = Tally(zip(labels, answers, strict=True))
        accuracy[stage - 1] = tally.accuracy
        matrix[stage - 1] = [
            tally.among(np.flatnonzero(saved.stage_of_class == each)) for each in range(stage)
        ]
    experts = min(_adapters_of(row, saved), len(with_experts(saved.tasks(saved.stages, row.limit))))
    adapter = saved.model.adapters(with_experts(saved.model.tasks)[:1])
    parameters = 0 if adapter is None or not experts else sum(part.size for part in adapter)
    return {
        "title": row.title,
        "group": row.group,
        "accuracy": accuracy,
        "matrix": matrix,
        "task_identification": Tally(zip(true_stage, saved.stage_of_class[answers], strict=True)).accuracy,
        "firing": _by_stage(kept, true_stage) if kept.any() and experts > 1 else None,
        "adapters": experts,
        "branches": branches_of(row, saved),
        "trainable_parameters": parameters,
        "adapter_bytes": _adapters_of(row, saved) * parameters * _FLOAT_BYTES,
        "class_bytes": values * _FLOAT_BYTES,
        "decision_ms": 1000 * seconds / len(labels),
    }


def branches_of(row: Row, saved: SavedRun) -> int:
    """Count the adapters that a row runs on an image, at the most."""
    rule, adapters = _rule(row, saved), _adapters_of(row, saved)
    return min(adapters, MOST_ROUTED) if rule and rule.method.routed else adapters


def _adapters_of(row: Row, saved: SavedRun) -> int:
    rule = _rule(row, saved)
    if row.decide == "latest adapter":
        return 1
    if row.decide == "frozen score" or (rule and not rule.method.reads_experts):
        return 0
    experts = len(with_experts(saved.tasks(saved.stages, row.limit)))
    return experts + (rule.method.universal if rule else saved.has_universal)


def forgetting(matrix: list[list[float]]) -> float:
    """MoTE's Eq. 14 and 15: the mean fall of each earlier task, from its best to the end."""
    falls = [
        max(after[task] for after in matrix[task:-1]) - matrix[-1][task] for task in range(len(matrix) - 1)
    ]
    return math.fsum(falls) / len(falls)


def _by_stage(marks: Mask, stages: Integers) -> list[float]:
    return [marks[stages == stage].mean(axis=0).tolist() for stage in range(stages.max() + 1)]


def _rule(row: Row, saved: SavedRun) -> Rule | None:
    """Give the rule by which a row decides, or None if it has a function of its own."""
    if isinstance(row.decide, Rule):
        return row.decide
    if row.decide == "frozen score":
        return replace(saved.rule, expert_weight=0)
    return saved.rule if row.decide == "own" else None


def _decisions(row: Row, saved: SavedRun) -> Iterator[_Decision]:
    if row.decide == "ridge":
        yield from _ridge_decisions(saved)
        return
    rule, function = _rule(row, saved), row.decide if callable(row.decide) else _latest_adapter
    for stage in [saved.stages] if saved.joint else range(1, saved.stages + 1):
        stats = saved.class_statistics(stage, row.limit)
        score = deployed_scorer(rule, stats) if rule else own_scorer(function, stats)
        yield _Decision(stage, score, _stored_values(rule, stats))


def _latest_adapter(features: Features, stats: ClassStatistics) -> Floats:
    """Plain fine-tuning: the adapter as it now is, and each class's row of the head as it was trained."""
    return dot(unit(features.experts[:, stats.experts - 1]), unit(stats.statistics.training["head"]))


def _stored_values(rule: Rule | None, stats: ClassStatistics) -> int:
    if rule is None or not rule.method.whitens:
        return stats.prototypes.size
    return (
        sum(array.nbytes for array in replace(stats.statistics, training={}).to_arrays().values())
        // _FLOAT_BYTES
    )


def _ridge_decisions(saved: SavedRun) -> Iterator[_Decision]:
    from mote_edge.train.experiments.ridge import RidgeHead

    width, projection = (
        saved.class_statistics(1).prototypes.shape[1],
        saved.folder.read("ridge.json")["projection"],
    )
    head = RidgeHead(width, projection, saved.folder.seed)
    for stage in range(1, saved.stages + 1):
        head.learn(*saved.photos("train", stage))
        yield _Decision(stage, head.score, head.weights.size + width * projection)
