"""Measure calibration and rejection: python benchmarks/confidence.py BUNDLE IMAGES [--foreign PATH...]

Prints a row for the bundle as it was after each task. Photos of later tasks' classes are the untaught ones:
the AUROC is the chance that a taught photo has more confidence than an untaught one. The accuracy has its
standard error, and "full passes" is the share of taught photos that the small pass does not answer.
"""

from argparse import ArgumentParser
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mote_edge import read_image
from mote_edge.evaluation.measuring import auroc, calibration_error
from mote_edge.runtime.data.folders import find_classes, find_photos
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.device.stages import Stages
from mote_edge.runtime.encoder.encoder import Encoder
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.decider import Prediction
from mote_edge.runtime.stream.sources.video import VideoSource

FOREIGN_PICTURES = 100
EVERY_FRAME = 12


class Remembering:
    """Encoder that describe each picture once, however many states of the bundle ask."""

    def __init__(self, runners: Encoder) -> None:
        self._runners, self._seen = runners, {}
        self.has_small, self.experts, self.resized = runners.has_small, runners.experts, runners.resized
        self.full, self.small = partial(self._once, "full"), partial(self._once, "small")

    def _once(self, name: str, pixels: np.ndarray) -> object:
        if (key := (name, hash(pixels[0].tobytes()))) not in self._seen:
            self._seen[key] = getattr(self._runners, name)(pixels)
        return self._seen[key]


def predict(stages: Stages, pictures: Iterable[np.ndarray]) -> list[Prediction]:
    return [stages.answers([each])[0].prediction for each in pictures]


def foreign_pictures(path: Path, skipped: list[str]) -> Iterable[np.ndarray]:
    """Sample a video's frames, or a folder's photos."""
    if path.is_file():
        return (frame.picture for frame in VideoSource(path).frames() if frame.index % EVERY_FRAME == 0)
    photos = [photo for photo in find_photos(path) if photo.parent.name not in skipped]
    return map(read_image, photos[:: max(1, len(photos) // FOREIGN_PICTURES)])


def row(
    stages: Stages, pictures: list[np.ndarray], truth: np.ndarray, foreign: list[list[np.ndarray]]
) -> str:
    predictions, ends = zip(*(stages.answers([each])[0] for each in pictures), strict=True)
    decider = stages.decider
    taught = np.isin(truth, [known.name for known, _ in decider.classes])
    right = np.array([each.top[0].label for each in predictions]) == truth
    confidence = np.array([each.top[0].confidence for each in predictions])
    unknown = np.array([each.state == "unknown" for each in predictions])
    cells = [
        str(len(decider.classes)),
        f"{right[taught].mean():.1%} ± {100 * right[taught].std() / np.sqrt(taught.sum()):.1f}",
        f"{np.mean(np.array(ends)[taught] != 'small'):.2f}",
        f"{calibration_error(confidence[taught], right[taught]):.3f}",
        f"{unknown[taught].mean():.1%}",
        "" if taught.all() else f"{unknown[~taught].mean():.1%}",
        "" if taught.all() else f"{auroc(confidence[taught], confidence[~taught]):.3f}",
        "" if taught.all() else f"{np.mean(confidence[~taught] < np.percentile(confidence[taught], 5)):.1%}",
        *(f"{np.mean([each.state == 'unknown' for each in predict(stages, one)]):.1%}" for one in foreign),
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
    parser.add_argument("--tasks", type=int, nargs="+", help="only after so many tasks")
    parser.add_argument(
        "--each-task", action="store_true", help="each task alone, and all but it; not with experts"
    )
    arguments = parser.parse_args()
    photos = [(name, path) for name, paths in find_classes(arguments.images).items() for path in paths]
    truth, paths = zip(*photos[:: arguments.every], strict=True)
    pictures = list(map(read_image, paths))
    foreign = [list(foreign_pictures(path, arguments.skip)) for path in arguments.foreign]
    titles = [
        "tasks",
        "classes",
        "accuracy",
        "full passes",
        "ECE",
        "own rejected",
        "untaught rejected",
        "AUROC",
    ]
    titles += ["untaught rejected at 5% of own", *(f"{path.name} rejected" for path in arguments.foreign)]
    print(" | ".join(titles))
    with closing(Pipeline(arguments.bundle)) as pipeline:
        runners = Remembering(pipeline.encoder)
        every = pipeline.bundle.tasks
        states = {str(count): every[:count] for count in arguments.tasks or range(1, len(every) + 1)}
        if arguments.each_task:
            states = {f"only {at + 1}": (task,) for at, task in enumerate(every)}
            states |= {f"all but {at + 1}": every[:at] + every[at + 1 :] for at in range(len(every))}
        for title, tasks in states.items():
            bundle = replace(pipeline.bundle, tasks=tasks)
            with Device(bundle) as device:
                stages = Stages(bundle, runners, device.label_head.answerer(device.catalogue, Choices()))
            print(f"{title} | {row(stages, pictures, np.array(truth), foreign)}", flush=True)


if __name__ == "__main__":
    main()
