"""The public class that labels pictures."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mote_edge.runtime.data.duplicates import photo_hash
from mote_edge.runtime.data.images import read_image
from mote_edge.runtime.data.teaching_photos import Photo
from mote_edge.runtime.device import editing
from mote_edge.runtime.device.backup import backup, restore
from mote_edge.runtime.device.feedback import Learner, present_name, till_name
from mote_edge.runtime.device.good_parts import set_sensitivity
from mote_edge.runtime.device.held import Claim, Held
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.device.sharing import export_taught, install_taught
from mote_edge.runtime.device.teacher import Teaching, teach
from mote_edge.runtime.device.watching import Watcher
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.heads.inspect.inspection import Inspection
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.decider import Prediction
from mote_edge.runtime.heads.label.own_rule import OwnRule
from mote_edge.runtime.heads.label.report import Report
from mote_edge.runtime.package.taught_file import TaughtFile
from mote_edge.runtime.stream.record.queries import feedback_to_take_back
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event, describe_event, event
from mote_edge.runtime.system.types import Picture

log = logging.getLogger(__name__)

Image: TypeAlias = "NDArray[Any] | str | os.PathLike[str]"


class Classifier:
    """Labels pictures with a bundle, in your own loop. Use one from one thread at a time.

    >>> with Classifier("mote-bundle") as classifier:
    ...     print(classifier.classify(frame).label)

    Below the confidence `threshold`, a picture is unknown. `only` and `exclude` list classes by name.

    With `watch`, an intact bundle that arrives in the folder is loaded in the background, and takes over at
    the start of a `classify`. That call first gives `on_event` each `model_updated` or `model_rejected`;
    without it they are logged. With `trust`, one of those public keys must have signed any bundle.
    """

    def __init__(
        self,
        bundle: str | os.PathLike[str] = "mote-bundle",
        *,
        backend: str = "auto",
        threads: int | None = None,
        rule: OwnRule | None = None,
        threshold: float | None = None,
        only: Sequence[str] | None = None,
        exclude: Sequence[str] = (),
        watch: bool = False,
        trust: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
        on_event: Callable[[dict[str, Any]], object] | None = None,
    ) -> None:
        choices = Choices(rule, threshold, only, exclude, strict=not watch)
        keys = [trust] if isinstance(trust, str | os.PathLike) else trust or []
        if trust is not None and not keys:
            raise MoteError("trust lists no key. Give at least one, or None to accept any bundle.")
        self._trust, setup = [Path(key) for key in keys], Setup(backend, threads, choices)
        self._start = partial(Watcher, Path(bundle), setup, watch=watch, trust=self._trust)
        self._watcher = self._start()
        self._on_event, self._closed = on_event or _log, False
        self._learner = Learner(lambda: self._pipeline.store)

    @property
    def _pipeline(self) -> Pipeline:
        return self._watcher.pipeline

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

    def classify(self, image: Image, *, rgb: bool = False) -> Prediction:
        """Label a file, or a uint8 array of any size: grey, or in OpenCV's colour order unless `rgb`."""
        picture = _picture(image, rgb)
        return self._present().classify(picture)

    def find(
        self, image: Image, *, rgb: bool = False, tiles: int | None = None, inspect: bool = False
    ) -> Objects:
        """Give the box and the label of each thing in a picture. `tiles` is by default as was taught.

        With `inspect`, each has its `inspection` too.
        """
        picture, pipeline = _picture(image, rgb), self._present()
        objects = pipeline.finding(tiles).find(picture)
        return pipeline.inspector().check_things(picture, objects) if inspect else objects

    def inspect(self, image: Image, *, rgb: bool = False, product: str | None = None) -> Inspection:
        """Recognise a part, and check it against its good ones. If a `product` is named, no other passes."""
        picture, pipeline = _picture(image, rgb), self._present()
        expected = None if product is None else pipeline.catalogue.require(product).name
        return pipeline.inspector().check(picture, pipeline.classify(picture), expected)

    def set_sensitivity(self, product: str, level: int) -> None:
        """Move a product's threshold: 50 is the usual one, 0 doubles it, and 100 halves it."""
        set_sensitivity(self._present(), product, level)

    def teach(
        self,
        name: str,
        images: Image | Iterable[Image],
        *,
        background: bool = False,
        rgb: bool = False,
        new: bool = False,
        inspect: bool = False,
        defect: bool = False,
    ) -> Report:
        """Learn a class, new or known, from files or arrays. It holds at once, and is kept on the device.

        A photo that another class has moves to this one. The other arguments are as `teach`'s flags.
        """
        how = Teaching([name] if background else [], new=new, inspect=inspect, defect=defect)
        return teach(self._present(), {name: (_photo(image, rgb) for image in _several(images))}, how)

    def feedback(self, image: Image, label: str, *, till: str = "python", rgb: bool = False) -> str:
        """Say what a picture really showed, by a word that may be wrong, such as a cashier's key.

        Unlike `teach`, it never decides outright. Gives "learned", "known" if the picture adds nothing,
        "waiting" until more sales agree, or "mismatch" if it contradicts a sure answer, which is an event.
        """
        picture, pipeline = _picture(image, rgb), self._present()
        answer, name = pipeline.classify(picture), present_name(pipeline.catalogue, label)
        offers = [each.label for each in answer.top]
        sure = pipeline.decider.is_sure(answer.confidence, answer.top)
        claim = Claim(name, offers, answer.state != "unknown", sure, not pipeline.catalogue.get(name))
        sale = replace(Held.of(picture, pipeline.bundle.preprocessing, till_name(till)), claim=claim)
        learned = self._learner.learn(pipeline, [sale])
        if claim.mismatch:
            self._on_event(
                event(
                    "mismatch", answer=offers[0], confidence=answer.confidence, truth=name, till=sale.source
                )
            )
        if sale.id in learned:
            return "learned"
        return "mismatch" if claim.mismatch else "waiting" if self._learner.waiting.get(sale.id) else "known"

    def forget_feedback(self, *, day: str | None = None, till: str | None = None) -> int:
        """Take back the feedback of a day, such as "2026-03-31", or of a till. Counts the examples."""
        given = {name: text for name, text in {"day": day, "till": till}.items() if text is not None}
        chosen, what = feedback_to_take_back({name: str(text) for name, text in given.items()})
        return self._learner.take_back(self._present(), chosen.holds, what)

    def forget(self, *names: str) -> None:
        """Take back all that was taught of some classes. A class that only the bundle has is hidden."""
        editing.forget(self._present(), names)

    def forget_photos(self, images: Image | Iterable[Image], *, rgb: bool = False) -> None:
        """Take back single photos, as if they had never been taught."""
        photos = enumerate((_photo(image, rgb) for image in _several(images)), 1)
        hashes = {each.origin or f"photo {number}": [photo_hash(each.picture)] for number, each in photos}
        editing.forget_photos(self._present(), hashes)

    def rename(self, old: str, new: str) -> None:
        """Give a class another name. It keeps its id, and its old name goes on working."""
        editing.rename(self._present(), old, new)

    def undo(self) -> None:
        """Take back the last change that is not yet taken back."""
        editing.undo(self._present())

    def backup(self, out: str | os.PathLike[str]) -> None:
        """Save the whole device in one file, for `restore`."""
        backup(self._present(), Path(out))

    def export_taught(self, out: str | os.PathLike[str], *names: str) -> None:
        """Pack what was taught of some classes, or of all, for `install` on another device."""
        export_taught(self._present(), Path(out), names)

    def install(self, *files: str | os.PathLike[str]) -> None:
        """Add the classes in some taught files."""
        install_taught(self._present(), {Path(file): TaughtFile.read(Path(file)) for file in files})

    def restore(self, file: str | os.PathLike[str]) -> None:
        """Become the device that a backup was made of."""
        restore(Path(file), self._present().folder, self._trust)
        retired, self._watcher = self._watcher, self._start()
        retired.close()

    def _present(self) -> Pipeline:
        if self._closed:
            raise MoteError("this Classifier is closed. Make a new one.")
        for happened in self._watcher.poll():
            self._on_event(happened)
        return self._pipeline

    def close(self) -> None:
        self._closed = True
        self._watcher.close()

    def __enter__(self) -> Classifier:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _log(happened: Event) -> None:
    log.log(logging.WARNING if "cause" in happened else logging.INFO, "%s", describe_event(happened))


def _several(images: Image | Iterable[Image]) -> Iterable[object]:
    one = isinstance(images, str) or (isinstance(images, np.ndarray) and images.ndim < 4)
    return images if isinstance(images, Iterable) and not one else [images]


def _photo(image: object, rgb: bool) -> Photo:
    return Photo(_picture(image, rgb), str(image) if isinstance(image, str | os.PathLike) else "")


def _picture(image: object, rgb: bool) -> Picture:
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    wanted = "Give a uint8 array of [height, width] or [height, width, 3 or 4], or a file's path."
    if not isinstance(image, np.ndarray):
        raise MoteError(f"cannot classify {type(image).__name__}. {wanted}")
    channels = image[..., None] if image.ndim == 2 else image
    if image.dtype != np.uint8 or channels.ndim != 3 or channels.shape[2] not in (1, 3, 4) or not image.size:
        raise MoteError(f"cannot classify a {image.dtype} array of shape {image.shape}. {wanted}")
    if channels.shape[2] == 1:
        return channels.repeat(3, axis=2)
    return channels[..., 2::-1] if rgb else channels[..., :3]
