"""Classes taught in colour and shown in grey: python -m benchmarks.grey GROCERY [--classes 6] [--photos 5]

Each draw learns some products that differ by more than colour, and labels their test photos. A photo is
right only if it gets its label: unknown counts as wrong.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import cv2
import numpy as np
from benchmarks.lessons import add_options, learned, print_medians

from mote_edge import read_image
from mote_edge.runtime.data.folders import find_classes

UNLIKE = (
    "Arla-Standard-Milk Asparagus Aubergine Avocado Banana Beef-Tomato Bravo-Apple-Juice Brown-Cap-Mushroom "
    "Cabbage Cantaloupe Carrots Conference Cucumber Floury-Potato Garlic Ginger Granny-Smith Kiwi Leek Lemon "
    "Oatly-Oat-Milk Papaya Pineapple Pomegranate Red-Beet Red-Bell-Pepper Tropicana-Apple-Juice Watermelon "
    "Yellow-Onion Yoggi-Vanilla-Yoghurt"
)
"""At most one product of a kind or a brand."""


def in_grey(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def draw(settings: Namespace, seed: int) -> list[float]:
    random = np.random.default_rng(seed)
    train, test = (find_classes(settings.dataset / split) for split in ("train", "test"))
    names = random.permutation(UNLIKE.split())[: settings.classes].tolist()
    lessons = {
        name: list(map(read_image, random.permutation(train[name])[: settings.photos])) for name in names
    }
    asked = [(name, read_image(path)) for name in names for path in test[name]]
    with learned(lessons, settings) as classifier:
        colour, grey = (
            np.mean([classifier.classify(shown(picture)).label == name for name, picture in asked])
            for shown in (np.asarray, in_grey)
        )
    return [colour, grey, grey / colour]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--classes", type=int, default=6)
    add_options(parser, photos=5)
    arguments = parser.parse_args()
    draws = [draw(arguments, seed) for seed in range(arguments.draws)]
    print_medians(["in colour", "in grey", "share that remains"], {f"{arguments.classes} classes": draws})
