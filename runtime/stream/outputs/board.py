"""The latest of each source, for those who ask rather than listen."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from mote_edge.runtime.stream.outputs.output import Labelled, answer_fields
from mote_edge.runtime.stream.outputs.rate import Rate
from mote_edge.runtime.stream.sources.feeds import Feed
from mote_edge.runtime.system.events import Event


@dataclass(frozen=True)
class _Latest:
    labelled: Labelled | None = None
    when: float = 0.0
    steady_since: float = 0.0
    cause: str | None = None


class Board:
    """One source's. The stream's thread replaces `_latest` whole, so other threads need no lock."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self._latest = _Latest()
        self._rate = Rate()

    def write(self, labelled: Labelled) -> None:
        now, before = time.monotonic(), self._latest
        old, new = before.labelled and before.labelled.steady, labelled.steady
        same = old and new and (old.state, old.label) == (new.state, new.label)
        self._rate.tick()
        self._latest = _Latest(labelled, now, before.steady_since if same else now)

    def lose(self, lost: Event) -> None:
        self._latest, self._rate = _Latest(cause=lost["cause"]), Rate()

    @property
    def labelled(self) -> Labelled | None:
        return self._fresh().labelled

    def health(self) -> dict[str, Any]:
        latest = self._fresh()
        ok = self.feed.ended or latest.labelled is not None
        return {"source": self.feed.name, "ok": ok, "cause": None if ok else latest.cause or "no frame yet"}

    def current(self) -> dict[str, Any]:
        latest, now = self._fresh(), time.monotonic()
        blank = dict.fromkeys(
            ("label", "state", "class_id", "confidence", "task", "bundle", "age", "frame_age")
        )
        current = {"source": self.feed.name, **blank, "state": "lost" if latest.cause else "waiting"}
        if labelled := latest.labelled:
            current.update(bundle=labelled.bundle, frame_age=now - latest.when + labelled.seconds)
            if labelled.steady:
                current.update(answer_fields(labelled.steady), age=now - latest.steady_since)
        return current

    def status(self) -> dict[str, Any]:
        """All that the live page shows."""
        latest = self._fresh()
        labelled = latest.labelled
        frame = labelled and {
            **asdict(labelled.prediction),
            "index": labelled.frame.index,
            "fps": self._rate.per_second,
            "ms": 1000 * labelled.seconds,
        }
        return {**self.current(), "cause": latest.cause, "dropped": self.feed.dropped, "frame": frame}

    def _fresh(self) -> _Latest:
        """An engine that hangs sends no event, so the clock decides too."""
        latest = self._latest
        if latest.labelled and time.monotonic() - latest.when > self.feed.settings.timeout:
            cause = "it has ended." if self.feed.ended else "no frame has been labelled lately."
            return replace(latest, labelled=None, cause=cause)
        return latest
