"""What an experiment can compare. A run is trained once; each of its rows decides on its saved features."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from mote_edge.runtime.heads.label.own_rule import OwnRule
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.system.types import Json

GAMMAS = (0.1, 0.5, 1.0, 2.0)


@dataclass(frozen=True)
class Run:
    recipe: str
    fixed: Json = field(default_factory=dict)
    """What makes it this run, whatever the flags say."""
    joint: bool = False
    """All classes come as one task."""


RUNS = {
    "frozen": Run("mote-paper", {"max_experts": 0}),  # nothing is trained
    "joint": Run("tuna-paper", joint=True),
    "mote": Run("mote-paper"),
    "mote-sequential": Run("mote-paper", {"placement": "sequential"}),
    "tuna-no-penalty": Run("tuna-paper", {"orthogonality": 0.0}),
    "tuna": Run("tuna-paper"),
    "default-untrained": Run("default", {"max_experts": 0, "shared_epochs": 0}),
    "default": Run("default"),
}
WITHOUT_TASKS_EXPERTS = ("frozen", "joint", "default-untrained")


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    group: str
    decide: Rule | OwnRule | Literal["own", "frozen score", "ridge", "latest adapter"]
    """A rule, or: the run's own, that without its experts, RanPAC's head, the last adapter with its head."""
    limit: int | None = None
    """Only this many tasks have their expert."""


def rows_of(run: str, limits: Sequence[int] = (), methods: Collection[str] = ()) -> list[Row]:
    """List a run's rows, the method as published first. The frozen run has those that `methods` names."""
    if run == "frozen":
        return [row for row in _ROWS[run] if row.name in ("class-means", *methods)]
    if run == "mote":
        limited = (Row(f"mote-limit-{n}", f"MoTE, adapters: {n}", "Adapter limits", "own", n) for n in limits)
        return _ROWS[run] + list(limited)
    return _ROWS[run]


_ABLATIONS = {
    "mote-average": "#1 plain average",
    "mote-filter": "#2 filtering",
    "mote-confidence": "#3 filtering and confidence",
    "mote-scs": "#4 filtering and self-confidence",
}
_ROWS = {
    "frozen": [
        Row("class-means", "class means (SimpleCIL)", "Baselines", Rule("class-means"), limit=0),
        Row("whitened", "whitened wide feature", "Baselines", Rule(balanced=False, rejection=None), limit=0),
        Row("ridge", "random projection and ridge", "Baselines", "ridge", limit=0),
    ],
    "joint": [Row("joint", "one adapter, all tasks at once (ceiling)", "Baselines", Rule("tuna-select"))],
    "mote": [
        Row("mote", "MoTE", "MoTE", "own"),
        Row("mote-whitened", "MoTE with our whitening", "MoTE", Rule("mote-whitened")),
        *(Row(name, f"MoTE {title}", "MoTE", Rule(name)) for name, title in _ABLATIONS.items()),
        *(
            Row(f"mote-gamma-{gamma:g}", f"MoTE, gamma {gamma:g}", "MoTE", replace(Rule("mote"), gamma=gamma))
            for gamma in GAMMAS
        ),
    ],
    "mote-sequential": [Row("mote-sequential", "MoTE, sequential adapters", "MoTE", "own")],
    "tuna-no-penalty": [
        Row("tuna-no-penalty", "TUNA, no penalty: selection and universal adapter", "TUNA", "own"),
        Row("tuna-no-penalty-select", "TUNA, no penalty: selection alone", "TUNA", Rule("tuna-select")),
        Row(
            "tuna-no-penalty-whitened", "TUNA, no penalty, with our whitening", "TUNA", Rule("tuna-whitened")
        ),
        Row("finetune", "one adapter, task after task (floor)", "Baselines", "latest adapter"),
    ],
    "tuna": [
        Row("tuna", "TUNA", "TUNA", "own"),
        Row("tuna-whitened", "TUNA with our whitening", "TUNA", Rule("tuna-whitened")),
        Row("tuna-select", "TUNA without the universal adapter", "TUNA", Rule("tuna-select")),
    ],
    "default-untrained": [
        Row("default-untrained", "default recipe with no adapter at all", "Default recipe", "own")
    ],
    "default": [
        Row("default", "default recipe", "Default recipe", "own"),
        Row("default-frozen", "default recipe without its experts", "Default recipe", "frozen score"),
    ],
}
GROUPS = ("Baselines", "MoTE", "Adapter limits", "TUNA", "Default recipe", "Rescored")
