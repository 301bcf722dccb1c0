"""What experts cost: one token expert, ten, and ten full ones, timed in one `mote-edge bench` run.

Time does not depend on the adapters' values, so these are untrained, with eight classes a task.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np


def mote_edge(*arguments: object, folder: Path, quiet: bool = True) -> None:
    command = [sys.executable, "-m", "mote_edge", *map(str, arguments)]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL if quiet else None)


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    for index in range(80):
        (folder / "photos" / str(index)).mkdir(parents=True)
        cv2.imwrite(
            str(folder / "photos" / str(index) / "0.png"),
            random.integers(256, size=(8, 8, 3), dtype=np.uint8),
        )
    for kind in ("token", "full"):
        mote_edge(
            "train", "sequence", "photos", "--epochs", 0, "--experts", kind, "--model", kind, folder=folder
        )
    bundles = []
    for precision in ("fp32", "int8"):
        for kind, tasks in (("token", 1), ("token", 10), ("full", 10)):
            bundles.append(f"{kind}-{tasks}-{precision}")
            flags = ("--model", kind, "--tasks", tasks, "--precision", precision, "--bundle", bundles[-1])
            mote_edge("export", "build", *flags, folder=folder)
    mote_edge("bench", "--bundle", *bundles, *sys.argv[1:], folder=folder, quiet=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
