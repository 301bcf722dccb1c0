"""Requests for the label of the next frame to be taken, which wait until it comes or their deadline does."""

import math
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.stream.sources.feeds import Feed
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.stream.views import View, choose
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event, event
from mote_edge.runtime.system.types import Json

MOST_WAITING = 256
LONGEST_S = 60.0
LONGEST_ID = 200
_LONGEST_LAG_S = 5.0
"""The most that a camera's lag adds to a deadline."""
_FIELDS = ("request", "source", "region", "timeout", "delay")


@dataclass(frozen=True)
class TriggerSettings:
    timeout: float = 2.0
    """Seconds from the end of the delay, and of the camera's lag, to the deadline."""
    delay: float = 0.0
    """Frames count if they are taken this many seconds after the request."""


@dataclass(eq=False)
class Trigger:
    request: str | int
    """The caller's id for it."""
    views: list[View]
    """Of one source."""
    start: float
    deadline: float
    reply: Future[Json] = field(default_factory=Future)

    def is_answered_by(self, frame: Frame) -> bool:
        recorded = frame.fps is not None  # its clock is the file's
        return self.start <= (time.monotonic() if recorded else frame.clock - frame.lag)


class Triggers:
    """Deadlines have a thread of their own, so that they hold while the model hangs."""

    def __init__(
        self,
        views: Sequence[View],
        model: SharedModel,
        settings: TriggerSettings,
        report: Callable[[Event], None],
    ) -> None:
        self.views, self._model, self.settings, self._report = views, model, settings, report
        self._waiting: list[Trigger] = []
        self._changed = threading.Condition()
        self._closed = False
        self._thread: threading.Thread | None = None
        self._wakes_at = math.inf

    def ask(self, fields: Mapping[str, Any]) -> Future[Json]:
        """From any thread. The reply has `answers`, or else `reason` and `error`. Bad fields raise."""
        trigger = self._parse(fields)
        trigger.reply.set_running_or_notify_cancel()  # a caller that leaves does not take it back
        with self._changed:
            if not self._closed and len(self._waiting) < MOST_WAITING:
                self._waiting.append(trigger)
                if self._thread is None:
                    self._thread = threading.Thread(target=self._expire, name="triggers", daemon=True)
                    self._thread.start()
                if trigger.deadline < self._wakes_at:
                    self._changed.notify()
                return trigger.reply
        if self._closed:
            self._fail(trigger, "stopped", "the stream has stopped.")
        else:
            self._fail(trigger, "busy", f"{MOST_WAITING} triggers are waiting already. Ask less often.")
        return trigger.reply

    def started(self, feed: Feed) -> list[Trigger]:
        """Give a source's triggers that a frame may now answer: their delay and its lag are over."""
        now = time.monotonic() - feed.lag
        with self._changed:
            begun = (each for each in self._waiting if each.views[0].feed is feed and each.start <= now)
            return [each for each in begun if all(view in self.views for view in each.views)]

    def claim(self, trigger: Trigger) -> bool:
        """Say whether it still waits. If so, the caller must now reply to it."""
        with self._changed, suppress(ValueError):
            self._waiting.remove(trigger)
            return True
        return False

    def close(self) -> None:
        with self._changed:
            self._closed, left, self._waiting = True, self._waiting, []
            self._changed.notify()
        for trigger in left:
            self._fail(trigger, "stopped", "the stream has stopped.")

    def _parse(self, fields: Mapping[str, Any]) -> Trigger:
        given = {name: value for name, value in fields.items() if value is not None}
        if unknown := [name for name in given if name not in _FIELDS]:
            raise MoteError(f'a trigger has no field "{unknown[0][:40]}". It takes {", ".join(_FIELDS)}.')
        request = given["request"] if "request" in given else str(uuid.uuid4())
        if type(request) not in (str, int) or len(str(request)) > LONGEST_ID:
            raise MoteError(f"request must be a whole number, or text of up to {LONGEST_ID} characters.")
        source, region = (str(given[name]) if name in given else None for name in ("source", "region"))
        start = time.monotonic() + _seconds("delay", given.get("delay", self.settings.delay))
        timeout = _seconds("timeout", given.get("timeout", self.settings.timeout))
        views = choose(self.views, source, region)
        return Trigger(request, views, start, start + min(views[0].feed.lag, _LONGEST_LAG_S) + timeout)

    def _expire(self) -> None:
        while True:
            with self._changed:
                if self._closed:
                    return
                now = time.monotonic()
                late = [each for each in self._waiting if each.deadline <= now]
                if not late:
                    self._wakes_at = min((each.deadline for each in self._waiting), default=math.inf)
                    self._changed.wait(self._wakes_at - now if self._waiting else None)
            for trigger in filter(self.claim, late):
                feed = trigger.views[0].feed
                if feed.lost or feed.ended:
                    self._fail(trigger, "source_lost", "the source gives no frames.")
                elif fault := self._model.fault:
                    self._fail(trigger, "not_ready", fault)
                else:
                    seconds = trigger.deadline - trigger.start
                    lag = f" The source's frames arrive {feed.lag:.1f} s late." * (feed.lag > 1)
                    self._fail(trigger, "timeout", f"no new frame was labelled within {seconds:.3g} s.{lag}")

    def _fail(self, trigger: Trigger, reason: str, cause: str) -> None:
        source = trigger.views[0].feed.name
        self._report(
            event("trigger_failed", request=trigger.request, source=source, reason=reason, cause=cause)
        )
        trigger.reply.set_result({"request": trigger.request, "reason": reason, "error": cause})


def _seconds(name: str, value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= float(value) <= LONGEST_S and not isinstance(value, bool):
            return float(value)
    raise MoteError(f"{name} must be a number of seconds from 0 to {LONGEST_S:g}.")
