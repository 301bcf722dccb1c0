"""Rejection after a little teaching: python -m benchmarks.untaught DATASET [--classes 8] [--photos 5]

Each draw teaches some of DATASET/train's products to a new bundle, and asks about DATASET/test. With
--belt, the middle of each photo is pasted into one scene too. Figures are medians over the draws. For two
given classes, and only some strangers: --taught Granny-Smith,Royal-Gala Banana --untaught Orange Lime.
Names with commas between take turns from draw to draw.
"""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from benchmarks.lessons import add_options, learned, print_medians

from mote_edge import read_image
from mote_edge.evaluation.measuring import auroc
from mote_edge.runtime.data.folders import find_classes

SIDE, RADIUS = 320, 95
ASKED = 100
Staged = Callable[[np.ndarray], np.ndarray]


def in_scene(seed: int, colour: tuple[int, int, int]) -> Staged:
    random = np.random.default_rng(seed)
    ribs = 14 * np.sin(np.arange(SIDE) / random.uniform(2, 5))[:, None, None]
    scene = colour + ribs + cv2.resize(random.normal(0, 10, (8, 8)), (SIDE, SIDE))[..., None]

    def pasted(photo: np.ndarray) -> np.ndarray:
        middle, place = np.array(photo.shape[1::-1]) / 2, SIDE / 2 + random.uniform(-20, 20, 2)
        turn = cv2.getRotationMatrix2D(tuple(middle), random.uniform(-15, 15), RADIUS / (0.6 * middle.min()))
        turn[:, 2] += place - middle
        disc = cv2.circle(np.zeros((SIDE, SIDE)), place.astype(int), RADIUS, 1, -1)[..., None]
        frame = disc * cv2.warpAffine(photo, turn, (SIDE, SIDE)) + (1 - disc) * scene
        return np.clip(frame + random.normal(0, 2, frame.shape), 0, 255).astype(np.uint8)

    return pasted


def in_warm_light(photo: np.ndarray) -> np.ndarray:
    return np.clip(photo * np.array([0.85, 1, 1.1]), 0, 255).astype(np.uint8)


def draw(settings: Namespace, seed: int) -> Iterator[tuple[str, list[float]]]:
    random = np.random.default_rng(seed)
    train, test = (find_classes(settings.dataset / split) for split in ("train", "test"))
    names = random.permutation(list(train))[: settings.classes].tolist()
    if settings.taught:
        names = [choices[seed % len(choices)] for choices in (each.split(",") for each in settings.taught)]
    strangers = settings.untaught or [name for name in test if name not in names]
    own, untaught = (
        random.permutation([path for name in test if name in some for path in test[name]])[:ASKED]
        for some in (names, strangers)
    )
    lessons = {name: random.permutation(train[name])[: settings.photos] for name in names}
    belt, table_top = in_scene(1, (60, 60, 55)), in_scene(2, (120, 160, 195))
    scenes: dict[Staged, dict[str, tuple[Staged, Staged]]] = {
        np.asarray: {"as photographed": (np.asarray,) * 2, "in warmer light": (in_warm_light,) * 2},
        belt: {"on the taught belt": (belt, belt), "the untaught in another scene": (belt, table_top)},
    }
    for staged, cases in list(scenes.items())[: 1 + settings.belt]:
        pictures = {name: [staged(read_image(path)) for path in paths] for name, paths in lessons.items()}
        with learned(pictures, settings) as classifier:
            for title, stagings in cases.items():
                mine, others = (
                    [classifier.classify(how(read_image(path))) for path in paths]
                    for how, paths in zip(stagings, (own, untaught), strict=True)
                )
                yield title, figures([path.parent.name for path in own], mine, others)


def figures(truths: list[str], own: list, untaught: list) -> list[float]:
    high, low = (np.array([each.confidence for each in answers]) for answers in (own, untaught))
    return [
        np.mean([each.top[0].label == truth for each, truth in zip(own, truths, strict=True)]),
        *(np.mean([each.state == "unknown" for each in answers]) for answers in (own, untaught)),
        np.mean(low < np.percentile(high, 5)),
        auroc(high, low),
        low.max(),
    ]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--classes", type=int, default=8)
    parser.add_argument("--taught", nargs="+")
    parser.add_argument("--untaught", nargs="+")
    parser.add_argument("--belt", action="store_true")
    add_options(parser, photos=5)
    arguments, results = parser.parse_args(), defaultdict(list)
    for number in range(arguments.draws):
        for case, row in draw(arguments, number):
            results[case].append(row)
    titles = ["accuracy", "own rejected", "untaught rejected", "at 5% of own", "AUROC", "surest untaught"]
    print_medians(titles, results)
