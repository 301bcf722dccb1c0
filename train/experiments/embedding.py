"""t-SNE of the first two tasks under each one's expert and under both fused, as in MoTE's figure 10."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from mote_edge.runtime.classes.catalogue import classes_of, with_experts
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.label.fusion import Fusion
from mote_edge.train.experiments.folder import scored_runs
from mote_edge.train.experiments.methods import WITHOUT_TASKS_EXPERTS
from mote_edge.train.experiments.saved import SavedRun

_CLASSES_A_TASK = 5
_PHOTOS_A_CLASS = 30


def embeddable_run(out: Path) -> SavedRun | None:
    """Find the first run whose first two tasks have experts."""
    runs = (SavedRun(run) for run in scored_runs(out) if run.name not in WITHOUT_TASKS_EXPERTS)
    return next((run for run in runs if len(with_experts(run.tasks(2))) == 2), None)


def draw_embedding(run: SavedRun, figure: Figure) -> None:
    stats, (features, labels), known = run.class_statistics(2), run.test(2), classes_of(run.tasks(2))
    classes = np.concatenate([np.flatnonzero(stats.owner == expert)[:_CLASSES_A_TASK] for expert in (0, 1)])
    shown = np.concatenate([np.flatnonzero(labels == label)[:_PHOTOS_A_CLASS] for label in classes])
    experts, labels, prototypes = features.experts[shown, :2], labels[shown], unit(stats.prototypes)
    panels = {
        "expert 1": experts[:, 0],
        "expert 2": experts[:, 1],
        "fused by MoTE": Fusion().fuse(experts, prototypes, stats.owner)[0],
    }
    for axes, (title, vectors) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        vectors = np.concatenate([unit(vectors), prototypes[classes]])
        tsne = TSNE(perplexity=min(20, (len(vectors) - 1) / 3), max_iter=500, random_state=0)
        points, centres = np.split(tsne.fit_transform(vectors), [len(labels)])
        for index, label in enumerate(classes):
            marker, colour = "o^"[stats.owner[label]], f"C{index}"
            name = f" {known[label][0].name[:28]}"
            axes.scatter(*points[labels == label].T, s=14, marker=marker, color=colour, alpha=0.7, label=name)
            axes.scatter(*centres[index], s=170, marker="*", color=colour, edgecolors="black", zorder=3)
        axes.set(title=title, xticks=[], yticks=[])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
