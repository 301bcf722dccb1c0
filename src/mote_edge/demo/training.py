"""The demo's road through a PC: train a task, and export."""

from collections.abc import Iterator
from pathlib import Path

from mote_edge.demo.plot import plot_accuracy
from mote_edge.export.writer import export_bundle
from mote_edge.runtime.system.progress import say
from mote_edge.runtime.system.wording import count
from mote_edge.train.data.checking import ClassPhotos
from mote_edge.train.sequence import learn_sequence
from mote_edge.train.trainer import TrainOptions, training


def train_tasks(
    tasks: list[ClassPhotos], test: ClassPhotos, out: Path, backbone: str | None, title: str
) -> Iterator[None]:
    """It pauses after each task is committed."""
    steps = []
    with training(out / "model", TrainOptions(backbone=backbone)) as trainer:
        for step in learn_sequence(trainer, tasks, test):
            yield
            export_bundle(trainer.model, out / "bundle")
            names = ", ".join(known.name for known in step.task.classes)
            say(f"{step.task.name}: learned {names}, and exported")
            if step.accuracy:
                unseen = count(step.test_photos, "unseen picture")
                say(f"  {step.accuracy['default']:.0%} right on {unseen} of all classes so far")
            steps.append(step)
    plot_accuracy(steps, title, out / "accuracy.png")
