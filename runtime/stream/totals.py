"""The totals of each view's present shift. The record has them too, but outputs read these at every frame."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from mote_edge.runtime.system.types import Json

Counts = Mapping[str, int]


@dataclass(frozen=True)
class Shift:
    """One view's time between two resets."""

    id: int
    view: str
    start: float
    end: float | None = None
    finds: bool = False
    """Whether it counts objects, rather than steady answers."""
    counts: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """By label and direction. Either is "" where there is none."""

    def renamed(self, names: Mapping[str, str]) -> Shift:
        counts = Counter[tuple[str, str]]()
        for (label, direction), number in self.counts.items():
            counts[names.get(label, label), direction] += number
        return replace(self, counts=counts)

    @cached_property
    def totals(self) -> Json:
        """An unknown thing, which may be a hand, is counted apart."""
        counts, ways = Counter[str](), dict[str, dict[str, int]]()
        for (label, direction), number in self.counts.items():
            counts[label] += number
            if label and direction:
                ways.setdefault(direction, {})[label] = number
        items = {"unknown": counts.pop("", 0), "directions": ways, "since": self.start}
        return {"total": counts.total(), "counts": dict(counts), **(items if self.finds else {})}


class Totals:
    """Writers replace `shifts` whole, so readers need no lock."""

    def __init__(
        self, shifts: Sequence[Shift] = (), last_id: int = 0, save: Callable[[Shift], object] = lambda _: None
    ) -> None:
        """`save` is given each shift that begins or ends."""
        self.shifts: Mapping[str, Shift] = {shift.view: shift for shift in shifts}
        self.counting: frozenset[str] = frozenset()
        """The views whose objects this run counts."""
        self._last_id, self._save = last_id, save
        self._lock = threading.Lock()

    def begin(self, view: str, *, finds: bool) -> None:
        """Start a view's shift, unless an earlier run has."""
        with self._lock:
            self.counting |= {view} if finds else set()
            if view not in self.shifts:
                self._start(view, finds)
            elif finds and not self.shifts[view].finds:
                self._save(self._put(replace(self.shifts[view], finds=True)))

    def end(self, view: str) -> None:
        """End the shift of a view that is gone, or that gets another job."""
        with self._lock:
            self._save(replace(self.shifts[view], end=time.time()))
            self.counting -= {view}
            self.shifts = {name: shift for name, shift in self.shifts.items() if name != view}

    def move(self, view: str, to: str) -> None:
        """Go on with a view's shift under its new name."""
        if to in self.shifts:  # an earlier run's
            self.end(to)
        with self._lock:
            self._save(self._put(replace(self.shifts[view], view=to)))
            self.counting -= {view}
            self.shifts = {name: shift for name, shift in self.shifts.items() if name != view}

    def add(self, view: str, label: str | None, direction: str | None = None) -> int:
        """Count one thing, and give the id of its shift."""
        key = label or "", direction or ""
        with self._lock:
            shift = self.shifts[view]
            return self._put(replace(shift, counts={**shift.counts, key: shift.counts.get(key, 0) + 1})).id

    def rename(self, names: Mapping[str, str]) -> None:
        """Move what was counted under some former names to the present ones."""
        with self._lock:
            self.shifts = {view: shift.renamed(names) for view, shift in self.shifts.items()}

    def reset(self, view: str, at: float | None = None) -> Json:
        """End a view's shift and start the next, now or `at` an earlier time. Gives the totals that end."""
        with self._lock:
            ended = self.record(view)
            if shift := self.shifts.get(view):
                self._save(replace(shift, end=at or time.time()))
                self._start(view, shift.finds, at)
        return ended

    @contextmanager
    def unchanged(self) -> Iterator[list[Shift]]:
        """Give the present shifts, none of which ends during the block."""
        with self._lock:
            yield list(self.shifts.values())

    def record(self, view: str) -> Json:
        shift = self.shifts.get(view)
        return shift.totals if shift else {"total": 0, "counts": {}}

    def in_words(self) -> list[str]:
        """Give a line for each view whose objects are counted, and one for each of its directions."""
        lines = []
        for view in sorted(self.counting):
            record, where = self.record(view), f" in {view}" * (len(self.counting) > 1)
            apart = f", and {record['unknown']} unknown" * bool(record["unknown"])
            lines.append(f"total{where}: {_listed(record['counts'])}{apart}")
            lines += [f"  {way}: {_listed(counts)}" for way, counts in sorted(record["directions"].items())]
        return lines

    def _start(self, view: str, finds: bool, at: float | None = None) -> None:
        self._last_id += 1
        self._save(self._put(Shift(self._last_id, view, at or time.time(), finds=finds)))

    def _put(self, shift: Shift) -> Shift:
        self.shifts = {**self.shifts, shift.view: shift}
        return shift


def summed(records: Mapping[str, Json]) -> Json:
    """Add up some views' records, and keep each under `views`."""
    every = list(records.values())
    ways = sorted({way for each in every for way in each.get("directions", ())})
    return {
        "total": sum(each["total"] for each in every),
        "counts": _sum([each["counts"] for each in every]),
        "unknown": sum(each.get("unknown", 0) for each in every),
        "directions": {
            way: _sum([each.get("directions", {}).get(way, {}) for each in every]) for way in ways
        },
        "views": records,
    }


def _sum(parts: Sequence[Counts]) -> Counts:
    return {label: sum(each.get(label, 0) for each in parts) for label in sorted(set[str]().union(*parts))}


def _listed(counts: Counts) -> str:
    each = ", ".join(f"{number} {label}" for label, number in sorted(counts.items()))
    return f"{sum(counts.values())} ({each})" if counts else "0"
