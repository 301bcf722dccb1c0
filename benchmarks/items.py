"""Events for a video of test photos, each held for a second with noise and shake.

python benchmarks/items.py BUNDLE TEST_PHOTOS [--items 81] [--fps 10] [--gap 0.5] [more flags for `stream`]

Each item is of another class than the one before. With --gap, a bare counter shows between them.
Times are the video's own: a camera adds its delay, and one inference.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from mote_edge import Classifier, read_image
from mote_edge.runtime.data.folders import find_classes

SIDE = 348
NOISE = 5  # levels
SHAKE, TILT = 0.01, 1.0  # of the side, and degrees; all three are standard deviations


def choose(photos: Path, items: int, random: np.random.Generator) -> list[tuple[str, Path]]:
    classes = find_classes(photos)
    names = np.resize(random.permutation(list(classes)), items)
    return [(str(name), classes[name][random.integers(len(classes[name]))]) for name in names]


def held(picture: np.ndarray, frames: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    height, width = picture.shape[:2]
    side = min(height, width)
    square = picture[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
    square = cv2.resize(square, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    for _ in range(frames):
        move = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), random.normal(0, TILT), 1)
        move[:, 2] += random.normal(0, SHAKE * SIDE, 2)
        shaken = cv2.warpAffine(
            square, move, (SIDE, SIDE), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
        yield (shaken + random.normal(0, NOISE, shaken.shape)).clip(0, 255).astype(np.uint8)


def film(items: list[tuple[str, Path]], path: Path, fps: int, gap: int, random: np.random.Generator) -> None:
    counter = np.full((SIDE, SIDE, 3), 150, np.uint8)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"HFYU"), fps, (SIDE, SIDE))  # lossless
    for _, photo in items:
        for frame in (*held(read_image(photo), fps, random), *held(counter, gap, random)):
            writer.write(frame)
    writer.release()


def report(truth: list[str], alone: list[str | None], records: list[dict], fps: int, gap: int) -> None:
    """An item's events are those during its second, and its label is the steady one as it leaves."""
    events, period = [each for each in records if each.get("event") == "label_changed"], fps + gap
    frames = [each for each in records if "event" not in each and each["frame"] % period < fps]
    counts, steady, delays, same = [], [], [], 0
    for start in range(0, period * len(truth), period):
        own = [each for each in events if start <= each["frame"] < start + fps]
        earlier = [each["label"] for each in events if each["frame"] < start + fps]
        counts.append(len(own))
        steady.append(earlier[-1] if earlier else None)
        same += not own and steady[-1] in [
            each["label"] for each in frames if start <= each["frame"] < start + fps
        ]
        delays += [(each["frame"] - start + 1) / fps for each in own[:1]]
    flicker = sum(a["label"] != b["label"] for a, b in pairwise(frames) if b["frame"] % period)
    print(
        f"{len(truth)} items at {fps} frames a second; their frames change label {flicker} times in mid-item"
    )
    print(
        f"items with one event {counts.count(1)}, with more {sum(each > 1 for each in counts)}, with none "
        f"{counts.count(0)} ({same} of which the model takes, in some frame, for the scene before)"
    )
    right = {
        "events": np.equal(steady, truth).mean(),
        "photos alone": np.equal(alone, truth).mean(),
        "single frames": np.mean([each["label"] == truth[each["frame"] // period] for each in frames]),
    }
    print("right label: " + ", ".join(f"{name} {share:.1%}" for name, share in right.items()))
    print(f"arrival to event: median {np.median(delays):.2f} s, 90% within {np.quantile(delays, 0.9):.2f} s")


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("bundle")
    parser.add_argument("photos", type=Path)
    parser.add_argument("--items", type=int, default=81)
    parser.add_argument("--fps", type=int, default=10)
    parser.add_argument("--gap", type=float, default=0)
    parser.add_argument("--seed", type=int, default=0)
    arguments, more = parser.parse_known_args()
    random, gap = np.random.default_rng(arguments.seed), round(arguments.gap * arguments.fps)
    items = choose(arguments.photos, arguments.items, random)
    film(items, folder / "items.avi", arguments.fps, gap, random)
    flags = ["--source", folder / "items.avi", "--bundle", arguments.bundle, "--json", *more]
    lines = subprocess.check_output([sys.executable, "-m", "mote_edge", "stream", *flags]).splitlines()
    with Classifier(arguments.bundle) as classifier:
        alone = [classifier.classify(photo).label for _, photo in items]
    report([name for name, _ in items], alone, list(map(json.loads, lines)), arguments.fps, gap)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
