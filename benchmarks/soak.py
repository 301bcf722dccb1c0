"""Memory, threads and file descriptors of `mote-edge stream` over 100,000 frames, with reconnects.

python -m benchmarks.soak [FRAMES]

Eight Motion JPEG cameras on loopback each hang up after 1,000 frames, and a ninth refuses every connection.
The bundle is the tests' miniature. JSON Lines, CSV, MQTT (if Mosquitto is there) and HTTP are all in use.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from mote_edge.runtime.stream.sources.opening import open_source
from mote_edge.runtime.stream.sources.settings import SourceSettings
from tests.servers import HttpCamera, Server, free_port, get

BUNDLE = Path(__file__).parents[1] / "tests" / "formats" / "1" / "bundle"
PATHS = ("metrics", "current", "healthz", "page/state", "page/frame")


@cache
def film() -> list[bytes]:
    """Five colours, for 200 noisy frames each."""
    random = np.random.default_rng(0)
    pictures = random.integers(200, size=(5, 1, 1, 1, 3)) + random.integers(50, size=(5, 200, 32, 32, 3))
    files = (cv2.imencode(".jpg", each)[1].tobytes() for each in np.concatenate(pictures).astype(np.uint8))
    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
    return [head % len(file) + file + b"\r\n" for file in files]


class BriefCamera(HttpCamera):
    def send(self, connection, fps):
        for part in film():
            connection.write(part)
            time.sleep(1 / fps)


def hush_opencv() -> None:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"


def held(process: int | str) -> tuple[float, int, int]:
    """Megabytes, threads and file descriptors."""
    folder = Path("/proc", str(process))
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    return (
        int(status["VmRSS"].split()[0]) / 1000,
        int(status["Threads"]),
        len(list((folder / "fd").iterdir())),
    )


def soak(frames: int, dead: str, folder: Path, stack: ExitStack) -> None:
    cameras = [stack.enter_context(closing(BriefCamera(None, fps=150))).url for _ in range(8)]
    port = free_port()
    flags = [f"--source={source}" for source in (*cameras, dead)]
    flags += [f"--bundle={BUNDLE}", f"--http={port}", f"--csv={folder / 'a.csv'}", "--threads=1"]
    if mosquitto := shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto"):
        broker_port = free_port()
        broker = Server([mosquitto, "-p", str(broker_port)], broker_port, folder)
        stack.callback(broker.stop)
        broker.start()
        flags.append(f"--mqtt=127.0.0.1:{broker.port}")
    command = [sys.executable, "-m", "mote_edge", "stream", "--json", *flags]
    stream = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
    stack.callback(stream.terminate)
    counts, samples, step = Counter(), [], frames // 200
    for line in stream.stdout:
        kind = json.loads(line).get("event", "frame")
        counts[kind] += 1
        if kind == "frame" and counts[kind] % step == 0:
            samples.append(held(stream.pid))
            get(f"http://127.0.0.1:{port}/{PATHS[len(samples) % len(PATHS)]}")
            if len(samples) == 200:
                break
    tenths = np.median(np.reshape(samples, (10, 20, 3)), axis=1)
    print("frames      MB  threads  descriptors  (medians of each tenth)")
    for tenth, (memory, threads, descriptors) in enumerate(tenths, 1):
        print(f"{20 * step * tenth:>7,} {memory:6.1f} {threads:8.0f} {descriptors:12.0f}")
    print(f"memory after the first tenth: {tenths[-1, 0] / tenths[1, 0] - 1:+.1%}; {dict(counts)}")


def refusals(dead: str) -> None:
    source = open_source(SourceSettings(dead)).frames()
    for opens in range(1, 1101):
        next(source)
        if opens in (100, 1100):
            print(
                "after {:,} refused opens: {:.1f} MB, {} threads, {} descriptors".format(opens, *held("self"))
            )


if __name__ == "__main__":
    hush_opencv()
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as reserved, ExitStack() as servers:
        reserved.bind(("127.0.0.1", 0))
        refusing = f"rtsp://127.0.0.1:{reserved.getsockname()[1]}/x"
        refusals(refusing)
        soak(int(sys.argv[1]) if sys.argv[1:] else 100_000, refusing, Path(scratch), servers)
