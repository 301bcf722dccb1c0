"""Where training runs, and how much it takes on at once."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.hardware import usable_cores

log = logging.getLogger(__name__)

_NO_MEMORY = "out of memory|can't allocate memory|ALLOC_FAILED|ALLOCATION_FAILED"


@dataclass(frozen=True)
class Compute:
    device: torch.device
    micro_batch: int = 8
    """Images that go through the backbone at once. It sets memory; the optimiser's batch is the recipe's."""
    half: torch.dtype | None = None
    """The mixed precision that adapters are fitted in. Prototypes are always fp32, as the graph is."""
    workers: int = 0
    """Threads that decode photos ahead. On a CPU the backbone has every core already."""

    @classmethod
    def choose(cls, name: str, micro_batch: int | None) -> Compute:
        """Read `--device` and `--micro-batch`."""
        if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,2})?", name):
            raise MoteError(f'there is no device "{name}". Give --device auto, cpu, cuda or cuda:N.')
        if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
            return cls(torch.device("cpu"), micro_batch or cls.micro_batch)
        index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))  # torchrun sets it
        if not torch.cuda.is_available() or index >= torch.cuda.device_count():
            raise MoteError(
                f"--device {name} was asked for, and PyTorch finds no such GPU. "
                "Install NVIDIA's driver and a CUDA build of torch, or give --device cpu."
            )
        device = torch.device("cuda", index)
        try:
            _start(device)
        except RuntimeError as error:  # such as a card that this build of torch has no kernels for
            cause = f"PyTorch cannot use the GPU ({str(error).splitlines()[0]})"
            if name != "auto":
                raise MoteError(f"{cause}. Install a build of torch for it, or give --device cpu.") from error
            log.warning("%s, so training runs on the CPU", cause)
            return cls.choose("cpu", micro_batch)
        half = torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
        return cls(device, micro_batch or 32, half, min(8, usable_cores()))

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.half, enabled=self.half is not None)

    @contextmanager
    def naming_the_flag_to_lower(self) -> Iterator[None]:
        """Turn running out of memory into advice."""
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if isinstance(error, RuntimeError) and not re.search(_NO_MEMORY, str(error)):
                raise
            fix = (
                f"Lower --micro-batch from {self.micro_batch}"
                if self.micro_batch > 1
                else "Start a model with a lower --size"
            )
            raise MoteError(
                f"training ran out of memory on {self.device}. {fix}; finished tasks are saved."
            ) from error


def _start(device: torch.device) -> None:
    torch.cuda.set_device(device)
    torch.backends.cudnn.allow_tf32 = False  # so that prototypes are the fp32 graph's
    torch.ones(1, device=device).add(1).item()
