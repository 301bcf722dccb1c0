"""From pictures to labels."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from mote_edge.runtime.arrays import Floats, Picture, Pixels
from mote_edge.runtime.backends.choice import open_runner, usable_cores
from mote_edge.runtime.backends.runner import RunnerOptions
from mote_edge.runtime.bundle.catalogue import classes_of, expert_of_class
from mote_edge.runtime.bundle.format import Bundle
from mote_edge.runtime.decisions.features import Features
from mote_edge.runtime.errors import MoteError
from mote_edge.runtime.images import read_image, resize_and_crop

TOP = 5


@dataclass(frozen=True)
class Candidate:
    """A class, and its share of the confidence."""

    label: str
    confidence: float


@dataclass(frozen=True)
class Prediction:
    """The answer for one picture. `label`, `class_id` and `task` are None unless `state` is "known"."""

    label: str | None
    state: Literal["known", "unknown", "empty"]
    class_id: int | None
    confidence: float
    task: str | None
    top: tuple[Candidate, ...]
    """The best five classes, or all if there are fewer."""


class Pipeline:
    """A bundle's three stages, apart, for callers that time or share them."""

    def __init__(self, folder: Path, backend: str = "auto", threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise MoteError(f"threads must be 1 or more, not {threads}.")
        self.bundle = Bundle.open(folder)
        self.classes = classes_of(self.bundle.tasks)
        self.threads = threads or usable_cores()
        # Before the runner, so that the scratch memory of the two does not add up.
        self._score = self.bundle.rule.scorer(self.bundle.statistics(), expert_of_class(self.bundle.tasks))
        self._blas = ThreadpoolController().select(user_api="blas")
        self.backend, self.runner = open_runner(self.bundle, backend, RunnerOptions(self.threads))

    def close(self) -> None:
        self.runner.close()

    def resize(self, pictures: Sequence[Picture]) -> Pixels:
        wanted = self.bundle.preprocessing
        return np.stack([resize_and_crop(picture, wanted.size, wanted.crop_fraction) for picture in pictures])

    def decide(self, features: Features) -> list[Prediction]:
        # numpy's threads go on spinning after a product, which doubled the next frame's time on two cores.
        with self._blas.limit(limits=1):
            scores = self._score(features)
        return [self._predict(row) for row in self.bundle.rule.confidences(scores)]

    def classify(self, picture: Picture) -> Prediction:
        return self.decide(self.runner.run(self.resize([picture])))[0]

    def _predict(self, confidences: Floats) -> Prediction:
        order = np.argsort(-confidences, kind="stable")[:TOP]
        top = tuple(Candidate(self.classes[index][0].name, float(confidences[index])) for index in order)
        best, task = self.classes[order[0]]
        return Prediction(best.name, "known", best.id, top[0].confidence, task.name, top)


class Classifier:
    """Labels pictures with a bundle, in your own loop. Use one from one thread at a time.

    >>> with Classifier("mote-bundle") as classifier:
    ...     print(classifier.classify(frame).label)
    """

    def __init__(
        self,
        bundle: str | os.PathLike[str] = "mote-bundle",
        *,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        self._pipeline = Pipeline(Path(bundle), backend, threads)
        self._closed = False

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of all classes, in the order that they were learned."""
        return tuple(known.name for known, _ in self._pipeline.classes)

    @property
    def bundle_id(self) -> str:
        return self._pipeline.bundle.id

    @property
    def backend(self) -> str:
        """The backend in use, which is never "auto"."""
        return self._pipeline.backend

    def classify(self, image: NDArray[Any] | str | os.PathLike[str], *, rgb: bool = False) -> Prediction:
        """Label a file, or a uint8 array of any size: grey, or in OpenCV's colour order unless `rgb`."""
        if self._closed:
            raise MoteError("this Classifier is closed. Make a new one.")
        picture = read_image(image) if isinstance(image, str | os.PathLike) else _as_picture(image, rgb)
        return self._pipeline.classify(picture)

    def close(self) -> None:
        self._closed = True
        self._pipeline.close()

    def __enter__(self) -> Classifier:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _as_picture(image: object, rgb: bool) -> Picture:
    wanted = "Give a uint8 array of [height, width] or [height, width, 3 or 4], or a file's path."
    if not isinstance(image, np.ndarray):
        raise MoteError(f"cannot classify {type(image).__name__}. {wanted}")
    channels = image[..., None] if image.ndim == 2 else image
    if image.dtype != np.uint8 or channels.ndim != 3 or channels.shape[2] not in (1, 3, 4) or not image.size:
        raise MoteError(f"cannot classify a {image.dtype} array of shape {image.shape}. {wanted}")
    if channels.shape[2] == 1:
        return channels.repeat(3, axis=2)
    return channels[..., 2::-1] if rgb else channels[..., :3]
