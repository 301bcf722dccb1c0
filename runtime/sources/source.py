"""What every source provides."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mote_edge.runtime.arrays import Picture


@dataclass(frozen=True)
class Frame:
    index: int
    """From zero. It jumps where a live source's frames were dropped."""
    time: float
    """When it was read, in seconds since 1970."""
    picture: Picture
    file: Path | None = None


class Source(Protocol):
    name: str

    def frames(self) -> Iterator[Frame]: ...

    def close(self) -> None: ...
