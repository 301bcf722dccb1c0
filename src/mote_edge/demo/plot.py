"""The demo's plot of accuracy after each task."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from mote_edge.train.sequence import RULE_TITLES, Step


def plot_accuracy(steps: Sequence[Step], title: str, path: Path) -> None:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    measured = [step for step in steps if step.accuracy]
    for (rule, label), style in zip(RULE_TITLES.items(), ("o-", "s--", "^:"), strict=True):
        axes.plot(
            [step.classes for step in measured],
            [100 * step.accuracy[rule] for step in measured],
            style,
            label=label,
        )
    axes.set_xticks(
        [step.classes for step in steps], [f"{step.task.name}\n{step.classes} known" for step in steps]
    )
    axes.set(title=title, ylabel="accuracy on all classes so far (%)", ylim=(0, 103))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=130)
