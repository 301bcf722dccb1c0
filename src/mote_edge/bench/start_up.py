"""The time to the first label, and the memory that it takes, in a process of their own."""

import logging
import re
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.system.errors import MoteError

log = logging.getLogger(__name__)


class StartUp(NamedTuple):
    milliseconds: float
    memory_mb: float


def measure_start_up(pipeline: Pipeline) -> StartUp | None:
    """Start Python, check the bundle, open its backend and label a frame. Any engine is cached by now."""
    settings = (pipeline.backend, str(pipeline.threads), str(pipeline.bundle.folder))
    start = time.monotonic()  # one clock for all processes
    child = subprocess.run([sys.executable, "-m", __name__, *settings], capture_output=True, text=True)
    if child.returncode:
        cause = child.stderr.strip().rpartition("\n")[2] or f"it ended with status {child.returncode}"
        log.warning("start-up is not measured, as a second process could not label a frame: %s", cause)
        return None
    labelled, memory = map(float, child.stdout.split()[-2:])
    return StartUp(round(1000 * (labelled - start), 1), round(memory, 1))


def peak_memory_mb() -> float:
    if sys.platform == "linux":  # where getrusage would count the parent's memory before exec
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _main(backend: str, threads: str, folder: str) -> None:
    try:
        pipeline = Pipeline(Path(folder), Setup(backend, int(threads)))
        pipeline.classify(np.full((720, 1280, 3), 128, np.uint8))
    except MoteError as error:
        sys.exit(str(error))
    print(time.monotonic(), peak_memory_mb())


if __name__ == "__main__":
    _main(*sys.argv[1:])
