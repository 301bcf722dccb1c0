"""The default recipe less some parts: python -m benchmarks.ablation DATASET --size PX --without FIELD..."""

import tempfile
from argparse import ArgumentParser
from pathlib import Path

from mote_edge.train.data.datasets import cut_into_tasks, read_dataset
from mote_edge.train.sequence import learn_sequence
from mote_edge.train.trainer import TrainOptions, training

OFF = dict.fromkeys(("smooth_positions", "centre_means", "colours", "thinning"), False) | {"shared_epochs": 0}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--size", type=int)
    parser.add_argument("--without", nargs="+", choices=OFF, required=True)
    settings = parser.parse_args()
    options = TrainOptions(size=settings.size, changes={part: OFF[part] for part in settings.without})
    train, test = read_dataset(settings.dataset)
    with tempfile.TemporaryDirectory() as folder, training(Path(folder), options) as trainer:
        steps = list(learn_sequence(trainer, cut_into_tasks(train, 10, options.seed), test))
    accuracy = [step.accuracy["default"] for step in steps]
    print(f"Avg {sum(accuracy) / len(accuracy):.1%}, Last {accuracy[-1]:.1%}")
