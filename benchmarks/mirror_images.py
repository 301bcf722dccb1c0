"""Two classes that are each other's mirror image: python -m benchmarks.mirror_images GROCERY [--train]

Each draw prints a new sheet, and lays it face up and face down on photos of GROCERY, scaled, shifted and
turned. The cartons are real photos, of which every second is mirrored. Unknown counts as wrong.
"""

import string
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from benchmarks.lessons import add_options, learned, print_medians

from mote_edge import read_image
from mote_edge.runtime.data.folders import find_photos

SIDE = 320
ASKED = 40
"""Of each class."""
TURNS = {"sheet, turned by up to 20 degrees": 20, "sheet at any angle": 180}
CARTONS = ("Tropicana*", "God-Morgon*", "Alpro*", "Yoggi*", "Oatly*")
NAMES = ("face up", "face down")


def printed_sheet(random: np.random.Generator) -> np.ndarray:
    sheet, letters = np.full((400, 300, 3), 240, np.uint8), list(string.ascii_lowercase + " " * 4)
    title = "".join(random.choice(letters, 8)).upper()
    cv2.putText(sheet, title, (20, 50), cv2.FONT_HERSHEY_DUPLEX, 1.1, (20, 20, 20), 2, cv2.LINE_AA)
    for y in range(95, 380, 26):
        line = "".join(random.choice(letters, random.integers(10, 26)))
        cv2.putText(sheet, line, (20, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (30, 30, 30), 1, cv2.LINE_AA)
    return cv2.GaussianBlur(sheet, (0, 0), 0.8)


def laid_on(ground: Path, sheet: np.ndarray, turn: float, random: np.random.Generator) -> np.ndarray:
    middle = np.array(sheet.shape[1::-1]) / 2
    placing = cv2.getRotationMatrix2D(tuple(middle), random.uniform(-turn, turn), random.uniform(0.4, 0.65))
    placing[:, 2] += SIDE / 2 - middle + random.uniform(-30, 30, 2)
    lit = (sheet * random.uniform(0.7, 1.05)).astype(np.uint8)
    picture = cv2.resize(read_image(ground), (SIDE, SIDE))
    return cv2.warpAffine(lit, placing, (SIDE, SIDE), picture, borderMode=cv2.BORDER_TRANSPARENT)


def cases(
    settings: Namespace, seed: int
) -> Iterator[tuple[str, list[list[np.ndarray]], list[list[np.ndarray]]]]:
    """Give each case's title, and both classes' pictures to learn and to label."""
    random, sizes = np.random.default_rng(seed), {"train": settings.photos, "test": ASKED}

    def drawn(split: str, pattern: str) -> np.ndarray:
        photos = [
            path for each in sorted((settings.dataset / split).glob(pattern)) for path in find_photos(each)
        ]
        return random.permutation(photos)[: 2 * sizes[split]]

    for title, turn in TURNS.items():
        faces = (sheet := printed_sheet(random)), sheet[:, ::-1]
        grounds = (drawn(split, "*") for split in sizes)
        yield (
            title,
            *(
                [[laid_on(e, faces[at], turn, random) for e in some[at::2]] for at in (0, 1)]
                for some in grounds
            ),
        )
    cartons = (list(map(read_image, drawn(split, CARTONS[seed % len(CARTONS)]))) for split in sizes)
    yield "cartons of one brand", *([some[::2], [cv2.flip(e, 1) for e in some[1::2]]] for some in cartons)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    add_options(parser, photos=16)
    arguments, results = parser.parse_args(), {}
    for number in range(arguments.draws):
        for case, taught, asked in cases(arguments, number):
            with learned(dict(zip(NAMES, taught, strict=True)), arguments) as classifier:
                pairs = [
                    (n, classifier.classify(e)) for n, some in zip(NAMES, asked, strict=True) for e in some
                ]
            right = [(answer.label == name, answer.top[0].label == name) for name, answer in pairs]
            results.setdefault(case, []).append(np.mean(right, axis=0))
    print_medians(["right label", "right best class"], results)
