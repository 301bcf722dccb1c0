"""The cascade beside the full pass alone: python -m benchmarks.cascade DATASET [--classes N] [--photos N]

DATASET has train/ and test/ with class folders, or teach/ and test/ with boxes, whose things are cut out.
Each draw teaches some of its classes to a new bundle. The other classes' test pictures are the untaught ones.
"""

import copy
import time
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
from benchmarks.experts import crops
from benchmarks.lessons import add_options, learned, print_medians

from mote_edge import read_image
from mote_edge.runtime.data.folders import find_classes

TITLES = ["accuracy", "own unknown", "untaught unknown", "own ended small", "ms, own", "ms, untaught"]


def opened(item: Path | np.ndarray) -> np.ndarray:
    return read_image(item) if isinstance(item, Path) else item


def draw(settings: Namespace, seed: int, teach: dict, test: dict) -> dict[str, list[float]]:
    random = np.random.default_rng(seed)

    def some(items: list, most: int) -> list:
        return [items[at] for at in random.permutation(len(items))[:most]]

    names = some(list(teach), settings.classes or round(0.8 * len(teach)))
    lessons = {name: list(map(opened, some(teach[name], settings.photos))) for name in names}
    own, untaught = (
        some([(name, e) for name in test if (name in names) == taught for e in test[name]], settings.asked)
        for taught in (True, False)
    )
    with learned(lessons, settings) as classifier:
        cascade = classifier._pipeline.stages
        alone = replace(cascade, decider=copy.copy(cascade.decider))
        alone.decider.exit = None
        ways, rows = {"cascade": cascade, "full pass alone": alone}, {"cascade": [], "full pass alone": []}
        for truth, item in own + untaught:
            picture = opened(item)
            for way in some(list(ways), 2):
                start = time.perf_counter()
                ((answer, stage),) = ways[way].answers([picture])
                milliseconds = 1000 * (time.perf_counter() - start)
                rows[way].append(
                    [answer.top[0].label == truth, answer.state == "unknown", stage == "small", milliseconds]
                )
    means = {way: (np.mean(e[: len(own)], axis=0), np.mean(e[len(own) :], axis=0)) for way, e in rows.items()}
    figures = {way: [*mine[:2], other[1], *mine[2:], other[3]] for way, (mine, other) in means.items()}
    return figures | {"their difference": np.subtract(*figures.values()).tolist()}


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--classes", type=int, help="to teach (default: four in five)")
    parser.add_argument("--asked", type=int, default=150, help="the most pictures, taught and untaught each")
    add_options(parser, photos=20)
    arguments = parser.parse_args()
    read, first = (crops, "teach") if (arguments.dataset / "teach").exists() else (find_classes, "train")
    taught, asked = read(arguments.dataset / first), read(arguments.dataset / "test")
    draws = [draw(arguments, number, taught, asked) for number in range(arguments.draws)]
    print_medians(TITLES, {way: [each[way] for each in draws] for way in draws[0]})
