"""Confidence, from an experiment's saved features: python -m benchmarks.experiment_confidence DIR

Prints a row for each run that can say `unknown`, after half of its tasks and after all. The later tasks'
photos are the untaught ones. Every photo takes the full pass.
"""

import sys
from pathlib import Path

import numpy as np

from mote_edge.evaluation.measuring import calibration_error
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.decider import Decider
from mote_edge.train.experiments.folder import scored_runs
from mote_edge.train.experiments.saved import SavedRun


def row(saved: SavedRun, stage: int) -> str:
    features, labels = saved.test(saved.stages)
    stats = saved.class_statistics(stage)
    decider = Decider(saved.tasks(stage), stats, saved.model.recipe.rule, Choices())
    answers = decider.answers(features, decider.routed(decider.score(features), features.of_experts))
    taught, unknown = labels < len(stats.labels), np.array([each.state == "unknown" for each in answers])
    right = (np.array([stats.labels.index(each.top[0].label) for each in answers]) == labels)[taught]
    confidences = np.array([each.confidence for each in answers])[taught]
    cells = [
        f"{len(stats.labels)}",
        f"{right.mean():.1%} ± {100 * right.std() / np.sqrt(len(right)):.1f}",
        f"{calibration_error(confidences, right):.3f}",
        f"{unknown[taught].mean():.1%}",
        "" if taught.all() else f"{unknown[~taught].mean():.1%}",
    ]
    return " | ".join(cells)


if __name__ == "__main__":
    print("run | seed | classes | accuracy and its standard error | ECE | own rejected | untaught rejected")
    for folder in scored_runs(Path(sys.argv[1])):
        if (run := SavedRun(folder)).model.recipe.rule.method.calibrated:
            for tasks in sorted({max(1, run.stages // 2), run.stages}):
                print(f"{folder.name} | {folder.seed} | {row(run, tasks)}", flush=True)
