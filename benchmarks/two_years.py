"""Two years of weekly tasks on one device: 300 classes, then 100 tasks of three, each with an expert.

Its values are random. The device is a process without torch, which watches its folder throughout (Linux).
It is brought up to date every few weeks: first to the week before, and then by that one week's update.
"""

import argparse
import multiprocessing
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from mote_edge import Classifier
from mote_edge.runtime.device.sharing import install
from mote_edge.runtime.package.packing import pack_update

FIRST_CLASSES, WEEKLY_CLASSES = 300, 3
COLUMNS = (
    *("week", "classes", "update MB", "export s", "export CPU s", "install s", "swap s"),
    *("slowest frame in swap ms", "frame ms", "memory MB", "fresh process MB", "peak MB", "disk MB"),
)


def memory_mb(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def serve(folder: Path, line: Connection) -> None:
    """Label frames until the bundle whose id is sent serves, and answer with the figures."""
    frame = np.random.default_rng(0).integers(256, size=(720, 1280, 3), dtype=np.uint8)

    def refuse(event: dict[str, object]) -> None:
        assert event["event"] == "model_updated", event

    def timed() -> float:
        start = time.perf_counter()
        classifier.classify(frame)
        return 1000 * (time.perf_counter() - start)

    with Classifier(folder, watch=True, on_event=refuse) as classifier:
        for wanted, frames in iter(line.recv, None):
            during = [timed()]
            while classifier.bundle_id != wanted:
                during.append(timed())
            after = [timed() for _ in range(frames)]
            line.send(
                (sum(during) / 1000, max(during), np.median(after), *map(memory_mb, ("VmRSS", "VmHWM")))
            )


class Device:
    def __init__(self, folder: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._line, other_end = context.Pipe()
        self._process = context.Process(target=serve, args=(folder, other_end), daemon=True)
        self._process.start()
        other_end.close()

    def wait_for(self, bundle: str, frames: int) -> tuple[float, ...]:
        self._line.send((bundle, frames))
        return self._line.recv()

    def close(self) -> None:
        self._line.send(None)
        self._process.join()


def export(root: Path, week: int, precision: str) -> tuple[float, float]:
    """Give the command's seconds on the clock and on the CPU, process start included."""
    flags = ("--tasks", str(week + 1), "--precision", precision)
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "mote_edge", "export", "build", *flags]
    subprocess.run(command, cwd=root, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


def deliver(root: Path) -> tuple[str, float, float]:
    """Give the new bundle's id, the update's megabytes and the installation's seconds."""
    device = root / "device" / "bundle"
    packed = pack_update(device if device.exists() else None, root / "mote-bundle", root / "update")
    start = time.perf_counter()
    install([root / "update"], device)
    return packed.bundle.id, packed.bytes / 1e6, time.perf_counter() - start


def disk_mb(folder: Path) -> float:
    return sum({path.stat().st_ino: path.stat().st_size for path in folder.rglob("*")}.values()) / 1e6


def main(root: Path, settings: argparse.Namespace) -> None:
    os.environ["MOTE_EDGE_CACHE"] = str(root / "device" / "cache")
    from benchmarks.synthetic import make_model  # here, so that the device's process has no torch

    make_model(root / "mote-model", [FIRST_CLASSES] + [WEEKLY_CLASSES] * settings.weeks[-1], settings.size)
    export(root, 0, settings.precision)
    first = deliver(root)[0]
    device = Device(root / "device" / "bundle")
    device.wait_for(first, 1)
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for week in settings.weeks:
        export(root, week - 1, settings.precision)
        device.wait_for(deliver(root)[0], 1)
        seconds = export(root, week, settings.precision)
        bundle, size, installing = deliver(root)
        swapping, slowest, latency, memory, peak = device.wait_for(bundle, settings.frames)
        disk = disk_mb(root / "device")
        fresh = Device(root / "device" / "bundle")
        fresh_memory = fresh.wait_for(bundle, 2)[3]
        fresh.close()
        figures = (*seconds, installing, swapping, slowest, latency, memory, fresh_memory, peak, disk)
        cells = (
            week,
            FIRST_CLASSES + WEEKLY_CLASSES * week,
            f"{size:.2f}",
            *(f"{each:.1f}" for each in figures),
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    device.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--weeks", type=int, nargs="+", default=[1, 10, 25, 50, 75, 100], help="in rising order"
    )
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--frames", type=int, default=20)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args())
