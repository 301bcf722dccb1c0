"""How many of each class have been seen."""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from mote_edge.runtime.system.types import Json

Counts = Mapping[str, int]


class Totals:
    """For each view. Writers replace `all` and `items` whole, so readers need no lock."""

    def __init__(self, earlier: Mapping[str, Counts] | None = None) -> None:
        self.all: Mapping[str, Counts] = earlier or {}
        self.items: Mapping[str, Json] = {}
        """Where objects are counted: `unknown`, the counts by `directions`, and the time `since` when."""
        self.counting: frozenset[str] = frozenset()
        """The views whose objects this run counts."""
        self._lock = threading.RLock()

    def add(self, view: str, label: str) -> None:
        with self._lock:
            self.all = {**self.all, view: _one_more(self.of(view), label)}

    def count_items(self, view: str) -> None:
        """Begin, unless an earlier run has."""
        with self._lock:
            self.items, self.counting = {view: _no_items(), **self.items}, self.counting | {view}

    def add_item(self, view: str, label: str | None, direction: str | None) -> None:
        """An unknown thing, which may be a hand, is counted apart."""
        with self._lock:
            items = dict(self.items[view])
            if label is None:
                items["unknown"] += 1
            else:
                self.add(view, label)
                if direction:
                    ways = items["directions"]
                    items["directions"] = {**ways, direction: _one_more(ways.get(direction, {}), label)}
            self.items = {**self.items, view: items}

    def rename(self, names: Mapping[str, str]) -> None:
        """Move what was counted under some former names to the present ones."""

        def renamed(groups: Mapping[str, Counts]) -> dict[str, Counts]:
            return {
                key: _sum([{names.get(label, label): number} for label, number in counts.items()])
                for key, counts in groups.items()
            }

        with self._lock:
            if any(label in names for counts in self.all.values() for label in counts):
                self.all = renamed(self.all)
                self.items = {k: {**e, "directions": renamed(e["directions"])} for k, e in self.items.items()}

    def reset(self, view: str) -> Json:
        """Start from zero, and give the record that ends."""
        with self._lock:
            ended, self.all = self.record(view), {**self.all, view: {}}
            self.items = {**self.items, view: _no_items()} if view in self.items else self.items
        return ended

    def stored(self) -> Json:
        with self._lock:
            return {"totals": self.all, "items": self.items}

    def restore(self, totals: Mapping[str, Counts], items: Mapping[str, Json]) -> None:
        self.all, self.items = totals, items

    def of(self, view: str) -> Counts:
        return self.all.get(view, {})

    def record(self, view: str) -> dict[str, Any]:
        with self._lock:
            counts = self.of(view)
            return {"total": sum(counts.values()), "counts": counts, **self.items.get(view, {})}

    def in_words(self) -> list[str]:
        """Give a line for each view whose objects are counted, and one for each of its directions."""
        lines = []
        for view in sorted(self.counting):
            record, where = self.record(view), f" in {view}" * (len(self.counting) > 1)
            apart = f", and {record['unknown']} unknown" * bool(record["unknown"])
            lines.append(f"total{where}: {_listed(record['counts'])}{apart}")
            lines += [f"  {way}: {_listed(counts)}" for way, counts in sorted(record["directions"].items())]
        return lines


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


def _one_more(counts: Counts, label: str) -> Counts:
    return {**counts, label: counts.get(label, 0) + 1}


def _no_items() -> Json:
    return {"unknown": 0, "directions": {}, "since": time.time()}
