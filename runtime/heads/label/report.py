"""What a change from photos did."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Report:
    """What `add`, `extend` or `teach` did. Print it for the command line's words."""

    photos: dict[str, int]
    """How many each class was given."""
    accuracy: float | None
    """The share of held-out photos whose best class, of all that are known, is right. None if not
    measured."""
    per_class: dict[str, float]
    """The same, for each class that could spare photos."""
    confusions: dict[str, tuple[str, ...]]
    """For those of the classes that have any: the classes that it may be confused with."""
    _lines: tuple[str, ...] = field(repr=False)
    doubts: dict[str, str] = field(default_factory=dict)
    """For each photo that may have been taught by mistake: its file, and what it looks like."""
    _other_photos: int = field(default=0, repr=False)

    def __str__(self) -> str:
        return "\n".join(self._lines)
