"""Measure calibration and rejection: python benchmarks/confidence.py BUNDLE IMAGES [--foreign PATH...]

Prints a row for the bundle as it was after each task. Photos of later tasks' classes are the untaught ones:
the AUROC is the chance that a taught photo has more confidence than an untaught one.
"""

from argparse import ArgumentParser
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from mote_edge import read_image
from mote_edge.evaluation.measuring import auroc, calibration_error
from mote_edge.runtime.classes.features import Features, join_features
from mote_edge.runtime.decisions.choices import Choices
from mote_edge.runtime.decisions.decider import Decider
from mote_edge.runtime.media.folders import find_classes, find_photos
from mote_edge.runtime.serving.pipeline import Pipeline
from mote_edge.runtime.stream.sources.video import VideoSource

FOREIGN_PICTURES = 100
EVERY_FRAME = 12


def extract(pipeline: Pipeline, pictures: Iterable[np.ndarray]) -> Features:
    return join_features(
        [Features.of(pipeline.runner.run(pipeline.resize([picture]))) for picture in pictures]
    )


def foreign_pictures(path: Path, skipped: list[str]) -> Iterable[np.ndarray]:
    """Sample a video's frames, or a folder's photos."""
    if path.is_file():
        return (frame.picture for frame in VideoSource(path).frames() if frame.index % EVERY_FRAME == 0)
    photos = [photo for photo in find_photos(path) if photo.parent.name not in skipped]
    return map(read_image, photos[:: max(1, len(photos) // FOREIGN_PICTURES)])


def row(decider: Decider, features: Features, truth: np.ndarray, foreign: list[Features]) -> str:
    predictions = decider.decide(features)
    taught = np.isin(truth, [known.name for known, _ in decider.classes])
    right = np.array([each.top[0].label for each in predictions]) == truth
    confidence = np.array([each.top[0].confidence for each in predictions])
    unknown = np.array([each.state == "unknown" for each in predictions])
    cells = [
        str(len(decider.classes)),
        f"{right[taught].mean():.1%}",
        f"{calibration_error(confidence[taught], right[taught]):.3f}",
        f"{unknown[taught].mean():.1%}",
        "" if taught.all() else f"{unknown[~taught].mean():.1%}",
        "" if taught.all() else f"{auroc(confidence[taught], confidence[~taught]):.3f}",
        *(f"{np.mean([each.state == 'unknown' for each in decider.decide(one)]):.1%}" for one in foreign),
    ]
    return " | ".join(cells)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument(
        "--foreign", type=Path, nargs="+", default=[], help="videos or folders of other things"
    )
    parser.add_argument("--skip", nargs="+", default=[], help="sub-folders of those to leave out")
    parser.add_argument("--every", type=int, default=1, help="take every Nth photo of IMAGES")
    arguments = parser.parse_args()
    photos = [(name, path) for name, paths in find_classes(arguments.images).items() for path in paths]
    truth, paths = zip(*photos[:: arguments.every], strict=True)
    with closing(Pipeline(arguments.bundle)) as pipeline:
        features = extract(pipeline, map(read_image, paths))
        foreign = [extract(pipeline, foreign_pictures(path, arguments.skip)) for path in arguments.foreign]
    titles = ["tasks", "classes", "accuracy", "ECE", "own rejected", "untaught rejected", "AUROC"]
    print(" | ".join([*titles, *(f"{path.name} rejected" for path in arguments.foreign)]))
    bundle = pipeline.bundle
    for tasks in range(1, len(bundle.tasks) + 1):
        decider = Decider(
            bundle.tasks[:tasks],
            replace(bundle, tasks=bundle.tasks[:tasks]).knowledge(),
            bundle.rule,
            Choices(),
        )
        print(f"{tasks} | {row(decider, features, np.array(truth), foreign)}")


if __name__ == "__main__":
    main()
