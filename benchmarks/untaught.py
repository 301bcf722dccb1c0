"""Rejection after a little teaching: python -m benchmarks.untaught DATASET [--classes 8] [--photos 5]

Each draw teaches some of DATASET/train's products to a new bundle, and asks about DATASET/test. On the
belt, the middle of each photo is pasted into one scene. Figures are medians over the draws.
"""

import shutil
import tempfile
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from mote_edge import Classifier, read_image
from mote_edge.evaluation.measuring import auroc
from mote_edge.first_bundle import ensure_bundle
from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.system.wording import table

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


def draw(blank: Path, settings: Namespace, seed: int) -> Iterator[tuple[str, list[float]]]:
    random = np.random.default_rng(seed)
    train, test = (find_classes(settings.dataset / split) for split in ("train", "test"))
    names = random.permutation(list(train))[: settings.classes].tolist()
    own, untaught = (
        random.permutation([path for name in test if (name in names) == taught for path in test[name]])[
            :ASKED
        ]
        for taught in (True, False)
    )
    lessons = {name: random.permutation(train[name])[: settings.photos] for name in names}
    belt, table_top = in_scene(1, (60, 60, 55)), in_scene(2, (120, 160, 195))
    scenes: dict[Staged, dict[str, tuple[Staged, Staged]]] = {
        np.asarray: {"as photographed": (np.asarray,) * 2, "in warmer light": (in_warm_light,) * 2},
        belt: {"on the taught belt": (belt, belt), "the untaught in another scene": (belt, table_top)},
    }
    for staged, cases in scenes.items():
        with tempfile.TemporaryDirectory() as folder:
            bundle = shutil.copytree(blank, Path(folder, "bundle"))
            with Classifier(bundle, backend="onnxruntime", threads=settings.threads) as classifier:
                for name, paths in lessons.items():
                    classifier.teach(name, [staged(read_image(path)) for path in paths])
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
    ]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--classes", type=int, default=8)
    parser.add_argument("--photos", type=int, default=5)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--backbone")
    parser.add_argument("--threads", type=int)
    arguments, results = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        ensure_bundle(Path(scratch), backbone=arguments.backbone)
        for number in range(arguments.draws):
            for case, row in draw(Path(scratch), arguments, number):
                results[case].append(row)
    titles = ["", "accuracy", "own rejected", "untaught rejected", "at 5% of own", "AUROC"]
    rows = ([case, *(f"{each:.3f}" for each in np.median(rows, axis=0))] for case, rows in results.items())
    print(table([titles, *rows]))
