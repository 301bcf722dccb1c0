"""How a source is to be read."""

from dataclasses import dataclass, field
from pathlib import Path

from mote_edge.runtime.stream.sources.region import Regions, Roi


@dataclass(frozen=True)
class CameraMode:
    """What to ask of a USB camera. None leaves its own choice."""

    size: tuple[int, int] | None = None
    format: str | None = None
    fps: float | None = None


@dataclass(frozen=True)
class SourceSettings:
    address: str = field(repr=False)
    """As the user gave it, so it may hold a password."""
    roi: Roi | Regions | None = None
    camera: CameraMode = field(default_factory=CameraMode)
    timeout: float = 5.0
    """Seconds that a live source may take to open, or to give its next frame."""
    frozen_after: float = 10.0
    """Seconds of the very same picture after which a live source has hung. Zero allows any."""
    name: str | None = None
    """What output calls it, in place of its address."""
    lag: float | None = None
    """Seconds that a live frame takes to arrive when nothing holds it up. None makes an allowance."""
    ca: Path | None = None
    """A file of cameras' own certificates, to trust beside the system's authorities."""
