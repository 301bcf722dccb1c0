"""How soon /healthz tells of each fault of a camera: python -m benchmarks.camera_faults BUNDLE VIDEO

The video plays round and round as a network camera, in real time. First it plays as it is, then through dusk
and dawn, and then each fault is laid over it until it is reported. The model rests, to spare the processor.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from benchmarks.client import Client

from mote_edge.runtime.stream.sources.video import VideoSource
from tests.camera_faults import FAULTS, lit, problem_of
from tests.servers import HttpCamera

FPS, PATIENCE_S, DAY_S = 5, 40, 120


def main(bundle: str, video: Path, state: str) -> None:
    frames = {int(each.clock * FPS): each.picture for each in VideoSource(video).frames()}
    start, overlay = time.monotonic(), [lambda picture: picture]

    def show(_: int):
        return overlay[-1](frames[int((time.monotonic() - start) * FPS) % len(frames)])

    def wait(condition: Callable[[list[str]], object], seconds: float) -> tuple[float, list[str]]:
        begun, found = time.monotonic(), []
        while time.monotonic() - begun < seconds:
            time.sleep(0.2)
            if condition(found := [e["problem"] for e in stream.ask("/healthz")["problems"] if e["source"]]):
                break
        return time.monotonic() - begun, found

    flags = "--bundle", bundle, "--state", state, "--trigger-only", "--events-only"
    with (
        closing(HttpCamera(show, FPS)) as camera,
        Client(["-m", "mote_edge", "stream", "--source", camera.url, *flags]) as stream,
    ):
        print(f"the plain video, twice: {wait(bool, 2 * len(frames) / FPS)[1] or 'nothing'}", flush=True)
        noon = time.monotonic()
        overlay.append(
            lambda picture: lit(picture, 0.25 ** (1 - abs(2 * (time.monotonic() - noon) / DAY_S - 1)))
        )
        print(
            f"to a quarter of the light and back in {DAY_S} s: {wait(bool, DAY_S)[1] or 'nothing'}",
            flush=True,
        )
        for name, fault in FAULTS.items():
            overlay.append(fault)
            seconds, found = wait(bool, PATIENCE_S)
            overlay.append(overlay[0])
            cleared = wait(lambda present: not present, PATIENCE_S)[0]
            verdict = "rightly" if found == [problem_of(name)] else f"as {found or 'nothing'}"
            print(
                f"{name}: reported {verdict} after {seconds:.1f} s, and cleared after {cleared:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(sys.argv[2]), folder)
