"""What each view expects, and what became of its parts, for the outputs that are asked at any time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Json


class Verdicts:
    """All are by a view's name. Writers replace a view's value whole, so readers need no lock."""

    def __init__(self) -> None:
        self.expected: dict[str, int | None] = {}
        """The id of the only class that may pass, as a PLC has named it."""
        self.counts: dict[str, Mapping[tuple[str, bool], int]] = {}
        """Parts since the start or the last reset, by label and by whether they passed."""
        self.last: dict[str, Event] = {}

    def expected_name(self, view: str, model: SharedModel) -> str | None:
        """An id that no class has gives "", so that nothing passes."""
        if (class_id := self.expected.get(view)) is None:
            return None
        return next((each.name for each in model.classes if each.id == class_id), "")

    def add(self, view: str, part: Event) -> None:
        key = part["label"] or "", part["inspection"]["pass"]
        self.counts[view], self.last[view] = Counter(self.counts.get(view)) + Counter([key]), part

    def reset(self, view: str) -> None:
        self.counts[view] = {}

    def record(self, view: str) -> Json:
        counts, last = self.counts.get(view, {}), self.last.get(view)
        passed, every = sum(n for (_, good), n in counts.items() if good), sum(counts.values())
        return {
            "passed": passed,
            "rejected": every - passed,
            "yield": passed / every if every else None,
            "last": last and {name: last[name] for name in ("id", "time", "label", "inspection")},
        }
