"""From data sets to the tasks of one seed."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import some
from mote_edge.train.data.checking import ClassPhotos
from mote_edge.train.data.datasets import cut_into_tasks, read_dataset
from mote_edge.train.experiments.cifar import CIFAR100, cifar100_folders
from mote_edge.train.experiments.settings import Protocol


@dataclass(frozen=True)
class Dataset:
    name: str
    train: ClassPhotos
    test: ClassPhotos


@dataclass(frozen=True)
class Stage:
    """One task, with the test photos of its classes."""

    dataset: str
    train: ClassPhotos
    test: ClassPhotos


def read_datasets(protocol: Protocol) -> list[Dataset]:
    folders = [cifar100_folders() if name == CIFAR100 else Path(name).expanduser() for name in protocol.data]
    names = [Path(os.path.normpath(folder.absolute())).name for folder in folders]
    if len(set(names)) < len(names):
        raise MoteError(f"two data sets have one name: {', '.join(names)}. Rename a folder.")
    datasets = []
    for name, folder in zip(names, folders, strict=True):
        train, test = read_dataset(folder)
        if untested := [each for each in train if not test.get(each)]:
            raise MoteError(
                f"{folder} has no test photo of {some(untested, 3)}. "
                "An experiment needs train/<class>/* and test/<class>/* for every class."
            )
        prefix = f"{name}/" * (len(folders) > 1)  # "apple" may be in two of them
        datasets.append(
            Dataset(name, *({prefix + each: split[each] for each in train} for split in (train, test)))
        )
    return datasets


def cut_into_stages(datasets: list[Dataset], protocol: Protocol, seed: int) -> list[Stage]:
    """Take the data sets in turn, order each one's classes by the seed as the papers do, and cut them."""
    stages = []
    for dataset in datasets:
        classes = len(dataset.train)
        if protocol.base > classes:
            raise MoteError(f"--base {protocol.base} is more than the {classes} classes of {dataset.name}.")
        if (protocol.tasks or 1) > classes:
            raise MoteError(
                f"cannot cut the {classes} classes of {dataset.name} into {protocol.tasks} tasks."
            )
        shuffled = [name for (name,) in cut_into_tasks(dataset.train, classes, seed)]
        order, step = shuffled if protocol.shuffle else sorted(shuffled), protocol.increment or 1
        for places in np.array_split(
            np.arange(classes), protocol.tasks or range(protocol.base or step, classes, step)
        ):
            train, test = (
                {order[at]: split[order[at]] for at in places} for split in (dataset.train, dataset.test)
            )
            stages.append(Stage(dataset.name, train, test))
    return stages


def as_one_stage(stages: list[Stage]) -> Stage:
    train = {name: photos for stage in stages for name, photos in stage.train.items()}
    return Stage(
        stages[-1].dataset, train, {name: photos for stage in stages for name, photos in stage.test.items()}
    )
