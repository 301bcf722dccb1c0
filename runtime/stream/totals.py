"""How many of each class have been seen."""

from collections.abc import Mapping


class Totals:
    """For each view. The stream's thread replaces a view's counts whole, so readers need no lock."""

    def __init__(self, earlier: Mapping[str, Mapping[str, int]] | None = None) -> None:
        self.all: Mapping[str, Mapping[str, int]] = earlier or {}

    def add(self, view: str, label: str) -> None:
        counts = self.of(view)
        self.all = {**self.all, view: {**counts, label: counts.get(label, 0) + 1}}

    def of(self, view: str) -> Mapping[str, int]:
        return self.all.get(view, {})

    def record(self, view: str) -> dict[str, object]:
        counts = self.of(view)
        return {"total": sum(counts.values()), "counts": counts}
