"""What every source provides."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from mote_edge.runtime.data.resizing import Whole
from mote_edge.runtime.stream.sources.region import Box
from mote_edge.runtime.system.types import Picture


@dataclass(frozen=True)
class Frame:
    index: int
    """From zero. It jumps where a live source's frames were dropped."""
    time: float
    """When it was read, in seconds since 1970."""
    picture: Picture
    clock: float
    """Seconds on a clock that never jumps: a file's own, however fast it is read."""
    fps: float | None = None
    """A recording's frame rate. A live frame has none, and gives way to a newer one."""
    file: Path | None = None
    roi: Box | None = None
    same_for: float = 0.0
    """Seconds for which a live source has given this very picture."""
    lag: float = 0.0
    """Seconds from when a live frame was taken, at the earliest, to its `clock`."""

    @property
    def region(self) -> Picture:
        """The picture, cut to the source's region of interest if it has one, which is classified whole."""
        return self.picture if self.roi is None else self.roi.cut(self.picture).view(Whole)


@dataclass(frozen=True)
class Fault:
    """Why a live source has no frame to give."""

    reason: Literal["unreachable", "silent", "stopped", "frozen", "resized"]
    cause: str


class Source(Protocol):
    name: str
    """With no password in it."""
    live: bool

    def frames(self) -> Generator[Frame | Fault]:
        """Give frames. After a fault, a live source tries again when it is asked for more."""

    def close(self) -> None: ...
