"""The latest of each view, for those who ask rather than listen."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mote_edge.runtime.heads.find.found import Found
from mote_edge.runtime.heads.inspect.inspection import Inspection, inspection_field
from mote_edge.runtime.stream.output import Labelled, answer_fields
from mote_edge.runtime.stream.rate import Rate
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.stream.views import View
from mote_edge.runtime.system.events import Event

_LATE_S = 1.5
"""A camera looks hung after so long, or after three of its usual gaps between frames."""
_INSPECTED_S = 2.0


@dataclass(frozen=True)
class _Latest:
    frame: Frame | None = None
    seen_at: float = 0.0
    labelled: Labelled | None = None
    labelled_at: float = 0.0
    steady_since: float = 0.0
    cause: str | None = None
    gap: float = 0.0
    """Seconds between the last two frames."""


class Board:
    """One view's. The stream's thread replaces `_latest` whole, so other threads need no lock."""

    def __init__(self, view: View) -> None:
        self.view, self.feed = view, view.feed
        self._latest = _Latest()
        self._rate = Rate()

    def write(self, labelled: Labelled) -> None:
        now, before = time.monotonic(), self._latest
        old, new = before.labelled and before.labelled.steady, labelled.steady
        same = old and new and (old.state, old.label) == (new.state, new.label)
        self._rate.tick()
        since = before.steady_since if same else now
        self._latest = _Latest(labelled.frame, now, labelled, now, since, gap=self._gap(now))

    def see(self, frame: Frame) -> None:
        """Take a frame that the model was not asked about. The last answer stands."""
        now = time.monotonic()
        self._latest = replace(self._latest, frame=frame, seen_at=now, cause=None, gap=self._gap(now))

    def lose(self, lost: Event) -> None:
        self._latest, self._rate = _Latest(cause=lost["cause"]), Rate()

    @property
    def frame(self) -> Frame | None:
        """The latest, while the stream keeps up with its source."""
        return self._fresh().frame

    @property
    def shown(self) -> Frame | None:
        """The frame on the live page. A file that has ended leaves its last."""
        return self._shown().frame

    def shown_with_findings(self) -> tuple[Frame | None, Sequence[Found], Sequence[Inspection]]:
        """All are of one moment. A part that a trigger has inspected stays in view for a while."""
        latest = self._shown()
        if not (labelled := latest.labelled):
            return latest.frame, (), ()
        objects, recent = labelled.objects or (), latest.seen_at - latest.labelled_at < _INSPECTED_S
        parts = [labelled.inspection] if labelled.objects is None else [e.inspection for e in objects]
        if recent and (inspected := [each for each in parts if each is not None]):
            return labelled.frame, objects, inspected
        return latest.frame, objects, ()

    @property
    def hung(self) -> bool:
        return self._hung(self._latest) is not None

    def health(self) -> dict[str, Any]:
        latest = self._fresh()
        ok = self.feed.ended or latest.frame is not None
        return {"source": self.feed.name, "ok": ok, "cause": None if ok else latest.cause or "no frame yet"}

    def current(self) -> dict[str, Any]:
        return self._current(self._fresh())

    def _current(self, latest: _Latest) -> dict[str, Any]:
        now = time.monotonic()
        blank = dict.fromkeys(
            ("label", "state", "class_id", "confidence", "task", "bundle", "age", "frame_age")
        )
        current: dict[str, Any] = {"source": self.feed.name, "region": self.view.region, **blank}
        current["state"] = "lost" if latest.cause else "waiting"
        if labelled := latest.labelled:
            current |= {"bundle": labelled.bundle, "frame_age": now - latest.labelled_at + labelled.seconds}
            current |= inspection_field(labelled.inspection)
            if labelled.steady:
                current |= {**answer_fields(labelled.steady), "age": now - latest.steady_since}
        return current

    def card(self) -> dict[str, Any]:
        """All that the live page shows."""
        latest = self._shown()
        if (labelled := latest.labelled) and self.feed.ended:  # its last answer has no more time to settle
            latest = replace(latest, labelled=replace(labelled, steady=labelled.prediction))
        frame = labelled and {
            **labelled.answer(),
            "fps": self._rate.per_second,
            "ms": 1000 * labelled.seconds,
        }
        return {
            **self._current(latest),
            "cause": latest.cause,
            "dropped": self.feed.dropped,
            "frame": frame,
            "view": self.view.name,
            "ended": self.feed.ended,
            "hung": self._hung(latest),
            "picture": latest.frame and latest.frame.time,
            "line": labelled and labelled.line,
            "way": labelled and labelled.way,
        }

    def _hung(self, latest: _Latest) -> float | None:
        """Give the seconds since the last new picture, once they are too many, though it is not yet lost."""
        if latest.frame is None or self.feed.ended:
            return None
        repeated = latest.frame.same_for if self.feed.settings.frozen_after else 0
        seconds = time.monotonic() - latest.seen_at + repeated
        return seconds if seconds > max(_LATE_S, 3 * latest.gap) else None

    def _gap(self, now: float) -> float:
        return now - self._latest.seen_at if self._latest.frame else 0

    def _shown(self) -> _Latest:
        return self._latest if self.feed.ended else self._fresh()

    def _fresh(self) -> _Latest:
        """An engine that hangs sends no event, so the clock decides too."""
        latest = self._latest
        if latest.frame and time.monotonic() - latest.seen_at > self.feed.settings.timeout:
            return _Latest(cause="it has ended." if self.feed.ended else "no frame has been labelled lately.")
        if latest.cause and self.feed.lost:
            return _Latest(cause=self.feed.cause)
        return latest
