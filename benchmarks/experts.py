"""What an expert adds to a later task: python -m benchmarks.experts MODEL SCENES [--seeds 0 1 2]

Each draw adds the things in SCENES/teach, cut out by their boxes, to a copy of MODEL, and labels those in
SCENES/test. A draw has its own seed, and so holds other photos out. A crop is right if its best class is.
"""

import shutil
import tempfile
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from benchmarks.lessons import Lessons, print_medians, write

from mote_edge import ModelFolder
from mote_edge.runtime.data.box_folders import find_boxes, read_scenes
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.train.compute import Compute


def crops(folder: Path) -> Lessons:
    found = defaultdict(list)
    for photos in find_boxes(folder).values():
        for _, scene in read_scenes(photos):
            for name, box in zip(scene.names, scene.boxes, strict=True):
                left, top, right, bottom = np.maximum(box, 0).round().astype(int)
                found[name].append(scene.picture[top:bottom, left:right])
    return found


def some(classes: Lessons, most: int, seed: int) -> Lessons:
    random = np.random.default_rng(seed)
    return {name: [each[at] for at in random.permutation(len(each))[:most]] for name, each in classes.items()}


def draw(settings: Namespace, seed: int, teach: Lessons, test: Lessons, folder: Path) -> list[float]:
    model = ModelFolder(shutil.copytree(settings.model, folder / "model"), seed=seed)
    print(model.add(write(some(teach, settings.photos, seed), folder / "photos")), flush=True)
    model.export(folder / "bundle")
    results = []
    with closing(Pipeline(folder / "bundle", Setup(threads=settings.threads))) as pipeline:
        for truth, picture in ((name, each) for name in test for each in test[name]):
            pixels = pipeline.resize([picture])
            ((prediction, stage),) = pipeline.stages.answers([picture])
            (alone,) = pipeline.decide(pipeline.encoder.full(pixels))
            results.append([*(each.top[0].label == truth for each in (prediction, alone)), stage == "expert"])
    print(f"draw {seed}:", figures := np.mean(results, axis=0).round(3).tolist(), flush=True)
    return figures


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--photos", type=int, default=20, help="the most of each class to learn from")
    parser.add_argument("--asked", type=int, default=50, help="the most of each class to label")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--threads", type=int)
    parser.add_argument(
        "--bf16", action="store_true", help="fit as a GPU does, which is quicker on some CPUs"
    )
    arguments, draws = parser.parse_args(), []
    if arguments.bf16:
        patch.object(Compute, "choose", return_value=Compute(torch.device("cpu"), 16, torch.bfloat16)).start()
    taught, asked = crops(arguments.scenes / "teach"), crops(arguments.scenes / "test")
    for number in arguments.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            draws.append(draw(arguments, number, taught, some(asked, arguments.asked, 0), Path(scratch)))
    print_medians(["accuracy", "the full pass alone", "asked an expert"], {arguments.scenes.name: draws})
