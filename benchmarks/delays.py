"""A labelled frame's age when the camera outruns the model, and how soon labels follow a camera's return.

python -m benchmarks.delays [BUNDLE]

Without a bundle it is the tests' miniature, slowed to 100 ms a frame. The return needs mediamtx and ffmpeg.
"""

import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from benchmarks.soak import BUNDLE, hush_opencv

from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.stream.loop import Stream, StreamSettings
from mote_edge.runtime.stream.model import Unchanging
from mote_edge.runtime.stream.output import Labelled, Output
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.settings import SourceSettings
from tests.servers import HttpCamera, RtspCamera, Running

FRAMES, WARM_UP, RETURNS = 150, 30, 3
BITS = 1 << np.arange(16)


class Ages(Output):
    """Draws each frame's number into it, so that its age counts from the camera and not from our reading."""

    name = "ages"

    def __init__(self) -> None:
        self.taken: dict[int, float] = {}
        self.rows: list[tuple[float, float, int]] = []

    def show(self, number: int) -> np.ndarray:
        self.taken[number] = time.perf_counter()
        stripes = (255 * (number & BITS > 0)).astype(np.uint8).repeat(40)
        return np.tile(stripes[None, :, None], (360, 1, 3))

    def write(self, labelled: Labelled) -> None:
        number = int(BITS[labelled.frame.picture[0, 20::40, 0] > 127].sum())
        self.rows.append((time.perf_counter() - self.taken[number], labelled.seconds, number))


def frame_age(bundle: Path) -> None:
    ages = Ages()
    with closing(Pipeline(bundle)) as pipeline:
        if bundle == BUNDLE:
            run = pipeline.runner.run
            pipeline.runner.run = lambda pixels: time.sleep(0.1) or run(pixels)
        for _ in range(3):
            start = time.perf_counter()
            pipeline.classify(ages.show(0))
            fps = 6 / (time.perf_counter() - start)  # the camera also spends time on each frame
        with (
            closing(HttpCamera(ages.show, fps)) as camera,
            closing(Feeds([SourceSettings(camera.url)])) as feeds,
        ):
            Stream(feeds, Unchanging(pipeline), [ages], StreamSettings(max_frames=WARM_UP + FRAMES)).run()
    age, inference, numbers = np.transpose(ages.rows[WARM_UP:])
    ratio, faster = age / np.median(inference), np.diff(numbers).mean()
    print(f"inference {1000 * np.median(inference):.0f} ms; the camera is {faster:.1f} times as fast")
    print(
        f"age of {FRAMES} labelled frames, in inference times: median {np.median(ratio):.2f}, "
        f"greatest {ratio.max():.2f}; median of the last 20 {np.median(ratio[-20:]):.2f}"
    )


def noise(number: int) -> np.ndarray:
    return np.random.default_rng(number).integers(256, size=(48, 64, 3), dtype=np.uint8)


def camera_return(bundle: Path, folder: Path, stack: ExitStack) -> None:
    camera = RtspCamera(folder)
    stack.callback(camera.stop)
    camera.film(noise)
    stream = Running("--bundle", bundle, "--source", camera.url)
    stack.callback(stream.stop)
    stream.next(event=None)
    for fault in ("stopped",) * RETURNS + ("hung",):
        if fault == "hung":
            camera.process.send_signal(signal.SIGSTOP)
        else:
            camera.stop()
        stream.next(event="source_lost")
        time.sleep(3)  # until the retries are at their slowest
        start = time.perf_counter()
        if fault == "hung":
            camera.stop()
        camera.film(noise)
        stream.next(event=None)
        print(f"from restarting a {fault} RTSP camera to a label: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    hush_opencv()
    chosen = Path(sys.argv[1]) if sys.argv[1:] else BUNDLE
    frame_age(chosen)
    if not (shutil.which("mediamtx") and shutil.which("ffmpeg")):
        sys.exit("A camera's return was not timed: it needs mediamtx and ffmpeg.")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        camera_return(chosen, Path(scratch), servers)
