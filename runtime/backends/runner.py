"""What every backend provides."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays, Pixels


class BackendError(MoteError):
    """A backend could not start or run."""


class UnavailableError(BackendError):
    """A backend is not for this machine or this bundle."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause, self.fix = cause, fix


@dataclass(frozen=True)
class RunnerOptions:
    threads: int = 1
    """For a backend that computes on the CPU."""
    max_batch: int = 4
    """The most images that a GPU takes in one call. Engines are tuned for one."""


class Runner(Protocol):
    max_batch: int

    def run(self, pixels: Pixels) -> Arrays:
        """Give the graph's outputs by name, for any number of images. The caller may keep them."""

    def close(self) -> None:
        """Free what the runner holds. It may be called twice."""


@runtime_checkable
class GpuTimed(Protocol):
    def time_stages(self, pixels: Pixels) -> dict[str, float]:
        """Run one batch, and give the milliseconds of its upload, engine and download by the GPU's clock."""
