"""What every backend provides."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays, Integers, Pixels

EXPERT_INPUT = "expert"
"""The second input of the experts' pass: for each image, its expert's place."""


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
    precision: str

    def run(self, pixels: Pixels, experts: Integers | None = None) -> Arrays:
        """Give the graph's outputs by name, for any number of images. The caller may keep them."""

    def close(self) -> None:
        """Free what the runner holds. It may be called twice."""


def in_batches(name: str, pixels: Pixels, experts: Integers | None, size: int) -> list[Arrays]:
    """Cut a call into the inputs of each batch. `name` is the graph's own for the pixels."""
    inputs: Arrays = {name: pixels} | ({} if experts is None else {EXPERT_INPUT: experts.astype("int32")})
    return [{key: each[at : at + size] for key, each in inputs.items()} for at in range(0, len(pixels), size)]


@runtime_checkable
class GpuTimed(Protocol):
    def time_stages(self, pixels: Pixels) -> dict[str, float]:
        """Run one batch, and give the milliseconds of its upload, engine and download by the GPU's clock."""
