"""Learning a few classes for a benchmark, by `teach` or by `train`."""

import shutil
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from mote_edge import Classifier, ModelFolder
from mote_edge.first_bundle import ensure_bundle
from mote_edge.runtime.system.wording import table

Lessons = Mapping[str, Sequence[np.ndarray]]


def add_options(parser: ArgumentParser, photos: int) -> None:
    parser.add_argument("--photos", type=int, default=photos, help="of each class")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--train", action="store_true", help="learn by `train add`, and not by `teach`")
    parser.add_argument("--backbone")
    parser.add_argument("--preset")
    parser.add_argument("--threads", type=int)


@contextmanager
def learned(lessons: Lessons, settings: Namespace) -> Iterator[Classifier]:
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "bundle")
        if settings.train:
            model = ModelFolder(Path(folder, "model"), backbone=settings.backbone, preset=settings.preset)
            model.add(write(lessons, Path(folder, "photos")))
            model.export(bundle)
        else:
            shutil.copytree(_blank(settings.preset, settings.backbone).name, bundle)
        with Classifier(bundle, backend="onnxruntime", threads=settings.threads) as classifier:
            for name in () if settings.train else lessons:
                classifier.teach(name, list(lessons[name]))
            yield classifier


def write(lessons: Lessons, folder: Path) -> Path:
    for name, pictures in lessons.items():
        (folder / name).mkdir(parents=True)
        for number, picture in enumerate(pictures):
            cv2.imwrite(str(folder / name / f"{number}.png"), picture)
    return folder


def print_medians(titles: Sequence[str], results: Mapping[str, Sequence[Sequence[float]]]) -> None:
    """Print each case's figures: the median over its draws, and their range."""

    def cells(draws: Sequence[Sequence[float]]) -> list[str]:
        return [f"{np.median(each):.3f} ({min(each):.2f}-{max(each):.2f})" for each in np.transpose(draws)]

    print(table([["", *titles], *([case, *cells(draws)] for case, draws in results.items())]))


@cache
def _blank(preset: str | None, backbone: str | None) -> tempfile.TemporaryDirectory:
    folder = tempfile.TemporaryDirectory()
    ensure_bundle(Path(folder.name), preset, backbone)
    return folder
