"""Tasks as users bring them: python -m benchmarks.small_tasks DATASET --alike WORD [--size PX]

First, ten tasks from a few photos of each class. Then the classes with WORD in their names, taught after a
first task of others: all together, and one by one.
"""

import shutil
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from mote_edge.train.data.checking import ClassPhotos
from mote_edge.train.data.datasets import cut_into_tasks, read_dataset
from mote_edge.train.sequence import learn_sequence
from mote_edge.train.trainer import TrainOptions, training


def last(folder: Path, size: int, tasks: list[ClassPhotos], test: ClassPhotos) -> str:
    with training(folder, TrainOptions(size=size)) as trainer:
        accuracy = list(learn_sequence(trainer, tasks, test))[-1].accuracy
    return f"{accuracy['default']:.1%} (class means {accuracy['class-means']:.1%})"


def main(scratch: Path, settings: Namespace) -> None:
    (train, test), random = read_dataset(settings.dataset), np.random.default_rng(0)
    for photos in settings.photos:
        few = {
            name: [paths[at] for at in sorted(random.permutation(len(paths))[:photos])]
            for name, paths in train.items()
        }
        tasks = cut_into_tasks(few, 10, TrainOptions.seed)
        print(f"{photos} a class: {last(scratch / str(photos), settings.size, tasks, test)}", flush=True)
    alike = {name: paths for name, paths in train.items() if settings.alike in name}
    others = {name: paths for name, paths in train.items() if name not in alike}
    with training(scratch / "first", TrainOptions(size=settings.size)) as trainer:
        trainer.add(cut_into_tasks(others, 10, TrainOptions.seed)[0], None, lambda _: None)
    for title, tasks in (("together", [alike]), ("one by one", [{name: alike[name]} for name in alike])):
        folder = shutil.copytree(scratch / "first", scratch / title)
        accuracy = last(folder, settings.size, tasks, {name: test[name] for name in alike})
        print(f"{len(alike)} look-alikes, {title}: {accuracy}", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--alike", required=True, metavar="WORD")
    parser.add_argument("--photos", type=int, nargs="*", default=[1, 5, 20])
    parser.add_argument("--size", type=int, default=224)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), parser.parse_args())
