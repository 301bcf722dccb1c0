"""Reading sources beside inference, each on its own thread."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace

from mote_edge.runtime.stream.sources.opening import open_source
from mote_edge.runtime.stream.sources.region import Regions, Roi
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
    thread: threading.Thread | None = None
    removed: bool = False

    def reads(self, settings: SourceSettings) -> bool:
        """Tell whether its connection serves these settings, which may have other regions and names."""
        return replace(settings, roi=self.settings.roi, name=self.settings.name) == self.settings


class Feeds:
    """Holds one frame a source. A live source replaces it with a newer one; a file waits its turn."""

    def __init__(self, sources: Sequence[SourceSettings], *, patient: bool = False) -> None:
        """If `patient`, no camera's fault or end stops the stream, whose page can put it right."""
        self.all: list[Feed] = []
        self._patient = patient
        self._changed = threading.Condition()
        self._stop = threading.Event()
        self._error: Exception | None = None
        with self.opening(sources) as feeds:
            self.change(feeds, sources)

    @contextmanager
    def opening(self, sources: Sequence[SourceSettings]) -> Iterator[list[Feed]]:
        """Give a feed for each source, for `change`. If the block fails, the new ones are closed again."""
        if len(sources) > MOST_SOURCES:
            raise MoteError(f"one stream reads at most {MOST_SOURCES} sources. Start another for the rest.")
        feeds: list[Feed] = []
        with ExitStack() as on_failure:
            for settings in sources:
                fitting = [each for each in self.all if each not in feeds and each.reads(settings)]
                feed = min(fitting, key=lambda each: each.settings.name != settings.name, default=None)
                if feed is None:
                    source = open_source(settings, alone=len(sources) == 1 and not self._patient)
                    on_failure.callback(source.close)
                    feed = Feed("", source, settings)
                feeds.append(feed)
            yield feeds
            on_failure.pop_all()

    def change(self, feeds: list[Feed], sources: Sequence[SourceSettings]) -> None:
        """Read these from now on. A feed that stays keeps its connection. It does not wait."""
        with self._changed:
            for feed in self.all:
                feed.removed = feed not in feeds
                if feed.removed and feed.thread is None:
                    feed.source.close()
            for place, (feed, settings) in enumerate(zip(feeds, sources, strict=True)):
                if settings.roi != feed.settings.roi:
                    feed.frame = None
                name = settings.name or feed.source.name
                taken = any(each.name == name for each in feeds[:place])
                feed.name, feed.settings = name + f" #{place + 1}" * taken, settings
            self.all = feeds
            self._changed.notify_all()

    @property
    def live(self) -> bool:
        return any(feed.source.live for feed in self.all)

    @property
    def ended(self) -> bool:
        with self._changed:
            lasts = not self.all or (self._patient and self.live)
            over = all(feed.ended for feed in self.all) and not self._waiting()
            return over and not lasts and self._error is None

    def take(self, patience: float) -> tuple[list[Event], list[tuple[Feed, Frame]]]:
        """Wait for anything new, starting to read if need be. A source's events came before its frame."""
        for feed in self.all:
            if feed.thread is None:
                self._start(feed)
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
        for feed in self.all:
            if feed.thread:
                feed.thread.join(start + feed.settings.timeout + _GRACE_S - time.monotonic())
            else:
                feed.source.close()

    def _waiting(self) -> bool:
        return any(feed.frame is not None or feed.events for feed in self.all)

    def _start(self, feed: Feed) -> None:
        if feed.source.live:  # time to open, and then for the first frame
            feed.deadline = time.monotonic() + 2 * feed.settings.timeout + _GRACE_S
        thread = threading.Thread(target=self._read, args=(feed,), name="source", daemon=True)
        thread.start()
        feed.thread = thread

    def _read(self, feed: Feed) -> None:
        pause, tried, error = RETRY_S[0], time.monotonic(), None
        try:
            with closing(feed.source), closing(feed.source.frames()) as items:
                for item in items:
                    roi = feed.settings.roi
                    placed = self._place_roi(feed, item, roi) if isinstance(item, Frame) else item
                    if isinstance(placed, Frame):
                        self._offer(feed, placed, roi)
                        # One that fails again at once has not recovered.
                        if time.monotonic() - tried > RETRY_S[1]:
                            pause = RETRY_S[0]
                    else:
                        self._lose(feed, placed)
                    if isinstance(item, Fault):
                        self._stop.wait(pause)
                        pause, tried = min(2 * pause, RETRY_S[1]), time.monotonic()
                    if self._stop.is_set() or feed.removed:
                        break
        except Exception as raised:  # for `take` to raise
            error = raised
        with self._changed:
            feed.ended, feed.deadline = True, float("inf")
            self._error = self._error or (None if feed.removed else error)
            self._changed.notify_all()

    def _place_roi(self, feed: Feed, frame: Frame, roi: Roi | Regions | None) -> Frame | Fault:
        if roi is None:
            return frame
        try:
            box = roi.box(frame.picture)
        except MoteError as error:
            if feed.source.live and (feed.fitted or len(self.all) > 1 or self._patient):  # a service goes on
                return Fault("resized", str(error))
            raise MoteError(f"{frame.file or feed.name}: {error}") from error
        feed.fitted = True
        return replace(frame, roi=box)

    def _offer(self, feed: Feed, frame: Frame, roi: Roi | Regions | None) -> None:
        with self._changed:
            if frame.fps is None:
                feed.deadline = time.monotonic() + feed.settings.timeout + _GRACE_S
            else:
                feed.deadline = float("inf")
                self._changed.wait_for(lambda: feed.frame is None or self._stop.is_set() or feed.removed)
            if self._stop.is_set() or roi != feed.settings.roi:  # its regions have changed meanwhile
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
