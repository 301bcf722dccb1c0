"""An experiment's settings, and the files that hold the published ones."""

from dataclasses import dataclass, field
from pathlib import Path

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json

PUBLISHED = Path(__file__).parent / "published"

METHODS = {
    "class-means": "frozen",
    "whitened": "frozen",
    "ridge": "frozen",
    # With no penalty, each of TUNA's adapters is the one before it, fine-tuned. So the two share a run.
    "finetune": "tuna-no-penalty",
    **{name: name for name in ("joint", "mote", "mote-sequential", "tuna-no-penalty", "tuna")},
    **{name: name for name in ("default", "default-untrained")},
}
"""The run that each method needs."""


@dataclass(frozen=True)
class Protocol:
    """What all runs in one folder share."""

    data: tuple[str, ...]
    base: int = 0
    increment: int | None = None
    tasks: int | None = None
    """In place of `base` and `increment`: this many tasks of nearly equal size from each data set."""
    shuffle: bool = True
    backbone: str | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        if not self.data:
            raise MoteError("no data was named. Give --data FOLDER, or a settings file.")
        if (self.increment is None) == (self.tasks is None) or (self.base and self.tasks):
            raise MoteError(
                "say how the classes are cut: give --increment N (and perhaps --base M), or --tasks N."
            )

    @property
    def cut(self) -> str:
        return f"{self.tasks} tasks" if self.tasks else f"B{self.base}-Inc{self.increment}"


@dataclass(frozen=True)
class Settings:
    protocol: Protocol
    methods: tuple[str, ...] = ("class-means", "mote")
    seeds: tuple[int, ...] = (1993,)
    limits: tuple[int, ...] = ()
    """Numbers of adapters for adapter-limited MoTE."""
    projection: int = 10_000
    """The width of the random projection before ridge regression."""
    changes: Json = field(default_factory=dict)
    """To the recipe of every method."""
    quoted: Json = field(default_factory=dict)
    """Lines for the report: `published` figures, and settings that were `guessed`."""
