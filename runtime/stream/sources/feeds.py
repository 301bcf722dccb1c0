"""Reading sources beside inference, each on its own thread."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from mote_edge.runtime.stream.sources.opening import open_source
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.stream.sources.source import Fault, Frame, Source
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event, describe_event, event

log = logging.getLogger(__name__)

MOST_SOURCES = 64
RETRY_S = (0.1, 1.0)
"""The first and the longest pause before a live source is opened again."""
_GRACE_S = 0.5


@dataclass(eq=False)
class Feed:
    """One source, and what it has given that has not been taken yet."""

    name: str
    source: Source
    settings: SourceSettings
    frame: Frame | None = None
    events: deque[Event] = field(default_factory=lambda: deque(maxlen=64))
    dropped: int = 0
    lag: float = 0.0
    """That of its last frame."""
    lost: bool = False
    cause: str | None = None
    """Why the last try failed. A loss has one event, and its cause may change after that."""
    ended: bool = False
    deadline: float = float("inf")
    """When a live source that has given nothing more counts as lost."""
    fitted: bool = False
    """Whether its region of interest has ever fitted a frame."""


class Feeds:
    """Holds one frame a source. A live source replaces it with a newer one; a file waits its turn."""

    def __init__(self, sources: Sequence[SourceSettings]) -> None:
        if len(sources) > MOST_SOURCES:
            raise MoteError(f"one stream reads at most {MOST_SOURCES} sources. Start another for the rest.")
        self.all: list[Feed] = []
        for number, settings in enumerate(sources, 1):
            source = open_source(settings, alone=len(sources) == 1)
            name = settings.name or source.name
            if any(feed.name == name for feed in self.all):
                name += f" #{number}"
            self.all.append(Feed(name, source, settings))
        self._changed = threading.Condition()
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._error: Exception | None = None

    @property
    def live(self) -> bool:
        return any(feed.source.live for feed in self.all)

    @property
    def ended(self) -> bool:
        with self._changed:
            return self._error is None and all(feed.ended for feed in self.all) and not self._waiting()

    def take(self, patience: float) -> tuple[list[Event], list[tuple[Feed, Frame]]]:
        """Wait for anything new, starting to read if need be. A source's events came before its frame."""
        if not self._threads:
            self._start()
        events: list[Event] = []
        frames: list[tuple[Feed, Frame]] = []
        with self._changed:
            self._changed.wait_for(lambda: self._waiting() or self._error or self.ended, patience)
            if self._error and not self._waiting():
                raise self._error
            for feed in self.all:
                if time.monotonic() > feed.deadline:  # not every backend keeps to the deadline it was given
                    self._lose(feed, Fault("silent", f"it gave no frame for {feed.settings.timeout:g} s."))
                events += feed.events
                feed.events.clear()
                if feed.frame is not None:
                    frames.append((feed, feed.frame))
                    feed.frame = None
            if self._error:
                self._stop.set()
            self._changed.notify_all()
        return events, frames

    def frames(self) -> Iterator[Frame]:
        """Give the frames alone, and warn of what happens to the sources."""
        while not self.ended:
            events, frames = self.take(patience=0.2)
            for happened in events:
                log.warning("%s", describe_event(happened))
            yield from (frame for _, frame in frames)

    def close(self) -> None:
        with self._changed:
            self._stop.set()
            self._changed.notify_all()
        start = time.monotonic()
        for feed, thread in zip(self.all, self._threads, strict=False):
            thread.join(start + feed.settings.timeout + _GRACE_S - time.monotonic())
        for feed in self.all[len(self._threads) :]:
            feed.source.close()

    def _waiting(self) -> bool:
        return any(feed.frame is not None or feed.events for feed in self.all)

    def _start(self) -> None:
        for feed in self.all:
            if feed.source.live:  # time to open, and then for the first frame
                feed.deadline = time.monotonic() + 2 * feed.settings.timeout + _GRACE_S
            thread = threading.Thread(target=self._read, args=(feed,), name="source", daemon=True)
            thread.start()
            self._threads.append(thread)

    def _read(self, feed: Feed) -> None:
        pause, tried, error = RETRY_S[0], time.monotonic(), None
        try:
            with closing(feed.source), closing(feed.source.frames()) as items:
                for item in items:
                    placed = self._place_roi(feed, item) if isinstance(item, Frame) else item
                    if isinstance(placed, Frame):
                        self._offer(feed, placed)
                        # One that fails again at once has not recovered.
                        if time.monotonic() - tried > RETRY_S[1]:
                            pause = RETRY_S[0]
                    else:
                        self._lose(feed, placed)
                    if isinstance(item, Fault):
                        self._stop.wait(pause)
                        pause, tried = min(2 * pause, RETRY_S[1]), time.monotonic()
                    if self._stop.is_set():
                        break
        except Exception as raised:  # for `take` to raise
            error = raised
        with self._changed:
            feed.ended, feed.deadline = True, float("inf")
            self._error = self._error or error
            self._changed.notify_all()

    def _place_roi(self, feed: Feed, frame: Frame) -> Frame | Fault:
        if feed.settings.roi is None:
            return frame
        try:
            box = feed.settings.roi.box(frame.picture)
        except MoteError as error:
            if feed.source.live and (feed.fitted or len(self.all) > 1):  # no reason to end a service
                return Fault("resized", str(error))
            raise MoteError(f"{frame.file or feed.name}: {error}") from error
        feed.fitted = True
        return replace(frame, roi=box)

    def _offer(self, feed: Feed, frame: Frame) -> None:
        with self._changed:
            if frame.fps is None:
                feed.deadline = time.monotonic() + feed.settings.timeout + _GRACE_S
            else:
                feed.deadline = float("inf")
                self._changed.wait_for(lambda: feed.frame is None or self._stop.is_set())
            if self._stop.is_set():
                return
            if feed.lost:
                feed.lost = False
                feed.events.append(event("source_restored", source=feed.name))
            feed.dropped += feed.frame is not None
            feed.frame, feed.lag = frame, frame.lag
            self._changed.notify_all()

    def _lose(self, feed: Feed, fault: Fault) -> None:
        with self._changed:
            feed.deadline, feed.cause = float("inf"), fault.cause
            if not feed.lost:
                feed.dropped += feed.frame is not None
                feed.lost, feed.frame = True, None  # its label would come after the loss
                feed.events.append(
                    event("source_lost", source=feed.name, reason=fault.reason, cause=fault.cause)
                )
                self._changed.notify_all()
