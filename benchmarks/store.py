"""A large store of examples: python -m benchmarks.store DATASET [--examples 20000] [--classes 1000 20]

It fills a device with DATASET/train's photos, each made distinct by one pixel. To save hours, their features
are made up; all that is timed uses the real backbone. `--corrections` then times the first and last of many.
"""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mote_edge import Classifier, read_image
from mote_edge.first_bundle import ensure_bundle
from mote_edge.runtime.classes.database import FILE, TAUGHT_FOLDER
from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.data.teaching_photos import Photo
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.teacher import teach
from mote_edge.runtime.system.types import Arrays, Floats, Picture, Pixels

RUNS = 5


class MadeUp:
    """An encoder that gives the probes' features, moved by a class's offset and by noise."""

    has_small = True

    def __init__(self, device: Device) -> None:
        bundle, self._random = device.bundle, np.random.default_rng(0)
        self._full = {name: part[:1] for name, part in bundle.arrays(bundle.probe_files[1]).items()}
        self._small = bundle.arrays(bundle.for_pass("small").probe_files[1])["small"][:1]

    def full(self, pixels: Pixels) -> Arrays:
        return {name: self._moved(part) for name, part in self._full.items()}

    def small(self, pictures: Sequence[Picture]) -> Floats:
        return self._moved(self._small)

    def close(self) -> None: ...

    def _moved(self, part: Floats) -> Floats:
        return part + part.std() * self._random.standard_normal(part.shape, np.float32)


def photo(paths: Sequence[Path], number: int) -> Picture:
    picture = read_image(paths[number % len(paths)])
    picture[0, 0] = list(number.to_bytes(3, "little"))
    return picture


def fill(folder: Path, paths: Sequence[Path], examples: int, classes: int) -> None:
    def photos(start: int) -> Iterator[Photo]:
        return (Photo(photo(paths, number)) for number in range(start, examples, classes))

    ensure_bundle(folder)
    with Device(folder) as device:
        made_up: Any = MadeUp(device)
        device._encoder = made_up
        teach(device, {f"class {start}": photos(start) for start in range(classes)})


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def start_s(folder: Path, picture: Path) -> float:
    command = [sys.executable, "-m", "mote_edge", "classify", picture, "--bundle", folder]
    command += ["--backend", "onnxruntime"]
    return statistics.median(
        timed(partial(subprocess.run, command, check=True, capture_output=True)) for _ in range(3)
    )


def large(folder: Path, paths: Sequence[Path], examples: int, classes: int) -> None:
    fill(folder, paths, examples, classes)
    size = (folder / TAUGHT_FOLDER / FILE).stat().st_size / 1e9
    with Classifier(folder, backend="onnxruntime") as device:
        removals = [timed(partial(device.forget_photos, photo(paths, run))) for run in range(RUNS)]
        moves = [timed(partial(device.teach, "class 0", photo(paths, RUNS + run))) for run in range(RUNS)]
    print(
        f"{examples} examples of {classes} classes: {size:.2f} GB; a first label after "
        f"{start_s(folder, paths[0]):.1f} s; a removal takes {statistics.median(removals):.2f} s, "
        f"and a move to another class {statistics.median(moves):.2f} s",
        flush=True,
    )


def corrected(folder: Path, classes: dict[str, list[Path]], corrections: int) -> None:
    ensure_bundle(folder)
    names = sorted(classes, key=lambda name: -len(classes[name]))[:9]
    with Classifier(folder, backend="onnxruntime") as device:
        for name in names:
            device.teach(name, classes[name][:5])
        before = start_s(folder, classes[names[0]][0])
        given = zip(range(corrections), itertools.cycle(names))
        times = [timed(partial(device.teach, name, classes[name][5 + at // 9])) for at, name in given]
    first, last = statistics.median(times[20:40]), statistics.median(times[-20:])
    print(
        f"correction 30 takes {first:.2f} s, and correction {corrections} {last:.2f} s; a first label "
        f"comes after {before:.1f} s without, and {start_s(folder, classes[names[0]][0]):.1f} s with them"
    )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--examples", type=int, default=20_000)
    parser.add_argument("--classes", type=int, nargs="*", default=[1000, 20])
    parser.add_argument("--corrections", type=int, default=300)
    arguments = parser.parse_args()
    found = find_classes(arguments.dataset / "train")
    for number in arguments.classes:
        with tempfile.TemporaryDirectory() as scratch:
            large(Path(scratch), list(itertools.chain(*found.values())), arguments.examples, number)
    if arguments.corrections:
        with tempfile.TemporaryDirectory() as scratch:
            corrected(Path(scratch), found, arguments.corrections)
