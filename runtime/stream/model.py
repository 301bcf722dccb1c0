"""One model for the frames and for the pictures that others send."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from mote_edge.runtime.classes.catalogue import KnownClass
from mote_edge.runtime.classes.store import ExampleStore
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.heads.label.decider import Candidate, Prediction
from mote_edge.runtime.stream.record.accuracy import Threshold
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Picture

_STUCK_S = 60.0


class Serving(Protocol):
    """Holds the pipeline that labels the next frames."""

    @property
    def pipeline(self) -> Pipeline: ...

    @property
    def trust(self) -> Sequence[Path]:
        """The public keys of which one must have signed whatever is installed, if any."""

    def poll(self) -> Sequence[Event]:
        """Called between frames, and while there are none. It may change the pipeline, and must not wait."""

    def restore(self, backup: Path) -> Path | None:
        """Become a backup's device, from another thread. Gives the file of what was taught before."""

    def install(self, update: Path) -> None:
        """Change to an update's bundle, from another thread."""

    def roll_back(self) -> None:
        """Change to the bundle before the last update, from another thread."""


@dataclass(frozen=True)
class Unchanging:
    pipeline: Pipeline
    trust: Sequence[Path] = ()

    def poll(self) -> Sequence[Event]:
        return ()

    def restore(self, backup: Path) -> Path | None:
        raise MoteError("this stream cannot change its bundle. Stop it, and run `mote-edge restore`.")

    def install(self, update: Path) -> None:
        self.roll_back()

    def roll_back(self) -> None:
        raise MoteError("this stream cannot change its bundle. Stop it, and run `mote-edge install`.")


class NotReadyError(MoteError):
    """The model cannot answer now."""


class SharedModel:
    """Threads take turns in the order that they asked. With a plain lock, the frames could keep it."""

    def __init__(self) -> None:
        self.serving: Serving | None = None
        """Set while the stream runs."""
        self.threshold = Threshold(0, "supported", 0)
        """That of --for-precision."""
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()
        self._since = 0.0

    @property
    def fault(self) -> str | None:
        if self.serving is None:
            return "the model is not loaded yet."
        stuck = self._queue and time.monotonic() - self._since > _STUCK_S
        return "the model does not answer." if stuck else None

    def store(self) -> ExampleStore | None:
        return serving.pipeline.store if (serving := self.serving) else None

    @property
    def store_fault(self) -> str | None:
        """Set while what was taught is lost or cannot be read. The stream goes on answering."""
        return store.fault if (store := self.store()) else None

    @property
    def classes(self) -> list[KnownClass]:
        """Those that can be a label."""
        serving = self.serving
        return [known for known, _ in serving.pipeline.classes if not known.background] if serving else []

    @property
    def inspects(self) -> bool:
        return bool((serving := self.serving) and serving.pipeline.setup.inspect)

    def running(self) -> Serving:
        if (serving := self.serving) is None:
            raise NotReadyError("the model is not loaded yet.")
        return serving

    @contextmanager
    def borrow(self) -> Iterator[Pipeline]:
        """Give the pipeline for long work beside the frames. An update may close it meanwhile."""
        pipeline = self.running().pipeline
        try:
            yield pipeline
        except Exception:
            self.require(pipeline)
            raise

    def require(self, pipeline: Pipeline) -> None:
        serving = self.serving
        if serving is None or serving.pipeline is not pipeline:
            raise NotReadyError("the model was changed or stopped meanwhile. Try again.")

    @contextmanager
    def turn(self) -> Iterator[Serving]:
        ticket = object()
        try:
            with self._changed:
                if not self._queue:
                    self._since = time.monotonic()
                self._queue.append(ticket)
                self._changed.wait_for(lambda: self._queue[0] is ticket)
                self._since = time.monotonic()
            yield self.running()
        finally:
            with self._changed:
                if ticket in self._queue:
                    self._queue.remove(ticket)
                self._changed.notify_all()

    def classify(self, picture: Picture) -> tuple[Prediction, str]:
        """From any thread. Gives the bundle's id too."""
        with self.turn() as serving:
            pipeline = serving.pipeline
            return self.held_to_threshold(pipeline.classify(picture)), pipeline.bundle.id

    def is_sure(self, confidence: float, top: Sequence[Candidate]) -> bool:
        return serving.pipeline.decider.is_sure(confidence, top) if (serving := self.serving) else False

    def held_to_threshold(self, answer: Prediction) -> Prediction:
        """One that feedback does not support is a chance, which a class's ceiling lowers like any other."""
        least, state, _ = self.threshold
        if answer.label and state != "supported" and (serving := self.serving):
            least = serving.pipeline.decider.capped(least, answer.label)
        if answer.label and answer.confidence < least:
            return replace(answer, state="unknown", label=None, class_id=None, task=None)
        return answer

    def release(self) -> None:
        """Wait for those who have asked, and refuse the rest, so that the runner can be closed."""
        with self.turn():
            self.serving = None
