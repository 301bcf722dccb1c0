"""How soon triggers and uploads are answered, and what idle connections and open pages cost.

python -m benchmarks.serving BUNDLE [trigger] [upload] [callers] [idle] [pages]

The stream is a process of its own. The camera and the callers are here, and take their share of the cores.
"""

import argparse
import asyncio
import json
import random
import socket
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import cv2
import numpy as np

from mote_edge import Classifier
from mote_edge.bench.timing import camera_frame
from mote_edge.runtime.system.hardware import processor, usable_cores
from tests.servers import HttpCamera, Running, eventually, get

CALLERS, IDLE, PAGES = 8, 500, 50
FRAME = cv2.resize(camera_frame(), (640, 480), interpolation=cv2.INTER_AREA)
JPEG = cv2.imencode(".jpg", FRAME)[1].tobytes()


class PacedCamera(HttpCamera):
    """Sends one encoded picture by the clock, so that it costs little and keeps its rate."""

    def send(self, connection, fps):
        part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(JPEG), JPEG)
        while self.plugged:
            connection.write(part)
            time.sleep(-time.monotonic() % (1 / fps))


@contextmanager
def serving(options: argparse.Namespace, *flags: str, camera: bool = True) -> Iterator[str]:
    with ExitStack() as stack:
        if camera:
            url = stack.enter_context(closing(PacedCamera(None, options.fps))).url
            flags = (*flags, "--source", url, "--frozen-after", "0", "--events-only")
        common = (
            "--bundle",
            options.bundle,
            "--threads",
            options.threads,
            "--http",
            0,
            "--state",
            stack.enter_context(tempfile.TemporaryDirectory()),
        )
        stream = Running(*common, *flags, command="stream" if camera else "serve")
        stack.callback(stream.stop)
        eventually(lambda: get(f"{stream.page}healthz")[0] == 200)
        yield stream.page


def connect(page: str) -> HTTPConnection:
    return HTTPConnection(urlsplit(page).netloc, timeout=60)


def timed_post(connection: HTTPConnection, path: str, body: bytes) -> tuple[float, dict]:
    start = time.perf_counter()
    connection.request("POST", path, body)
    reply = json.load(connection.getresponse())
    return 1000 * (time.perf_counter() - start), reply


def timed_classify(classifier: Classifier, image: object) -> float:
    start = time.perf_counter()
    classifier.classify(image)
    return 1000 * (time.perf_counter() - start)


def spread(times: list[float]) -> str:
    return f"median {np.median(times):.1f} ms, 99th percentile {np.percentile(times, 99):.1f} ms"


def trigger(options: argparse.Namespace) -> None:
    with Classifier(options.bundle, backend="onnxruntime", threads=options.threads) as classifier:
        alone = [timed_classify(classifier, FRAME) for _ in range(3 + options.turns)][3:]
    print(f"a decoded frame to its label, as `bench` times it: {spread(alone)}")
    print(f"  goal at {options.fps:g} fps: {1000 / options.fps + 1.2 * np.median(alone):.1f} ms")
    for flags in (["--trigger-only"], []):
        with serving(options, *flags) as page, closing(connect(page)) as connection:
            times = []
            for _ in range(3 + options.turns):
                time.sleep(random.uniform(0, 2 / options.fps))  # at any moment between two frames
                milliseconds, reply = timed_post(connection, "/trigger", b"")
                assert "answers" in reply, reply
                times.append(milliseconds)
        print(f"a trigger, {'--trigger-only' if flags else 'amid all frames'}: {spread(times[3:])}")


def upload(options: argparse.Namespace) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Classifier(options.bundle, backend="onnxruntime", threads=options.threads) as classifier,
        serving(options, camera=False) as page,
        closing(connect(page)) as connection,
    ):
        (photo := Path(folder, "a.jpg")).write_bytes(JPEG)
        pairs = []
        # In turns, with a rest for the other's threads to stop spinning.
        for _ in range(3 + options.turns // 3):
            here = timed_classify(classifier, photo)
            time.sleep(0.1)
            milliseconds, reply = timed_post(connection, "/classify", JPEG)
            assert "state" in reply, reply
            time.sleep(0.1)
            pairs.append((here, milliseconds))
    here, posted = np.median(pairs[3:], axis=0)
    print(
        f"a VGA JPEG: Classifier.classify {here:.1f} ms, POST /classify {posted - here:+.1f} ms (goal: +10)"
    )


def callers(options: argparse.Namespace) -> None:
    def call(caller: int) -> list[str]:
        answers = []
        with closing(connect(page)) as connection:
            for number in range(caller, options.triggers, CALLERS):
                asked = time.time()
                reply = timed_post(connection, "/trigger", json.dumps({"request": number}).encode())[1]
                answer = reply.get("answers", [{}])[0]
                if reply.get("request") == answer.get("request") == number and answer["time"] >= asked:
                    answers.append(answer["id"])
        return answers

    with serving(options, "--trigger-only") as page, ThreadPoolExecutor(CALLERS) as pool:
        own = {name for answers in pool.map(call, range(CALLERS)) for name in answers}
    print(f"{CALLERS} callers: {len(own):,} of {options.triggers:,} triggers got their own, fresh answer")


def idle(options: argparse.Namespace) -> None:
    with serving(options) as page, ExitStack() as stack:
        for _ in range(IDLE):
            stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(page).port)))
        times = []
        for _ in range(50):
            start = time.perf_counter()
            assert get(f"{page}healthz")[0] == 200
            times.append(1000 * (time.perf_counter() - start))
    print(f"/healthz with {IDLE} idle connections: slowest of 50, {max(times):.0f} ms (goal: 1,000)")


async def browse(page: str, pages: int, seconds: float) -> int:
    """Ask as the live page does. Gives the number of refreshes."""
    refreshes = 0

    async def tab() -> None:
        nonlocal refreshes
        async with aiohttp.ClientSession(page.rstrip("/"), timeout=aiohttp.ClientTimeout(3)) as session:
            while True:
                async with session.get("/page/state") as reply:
                    rest = (await reply.json())["rest"]
                async with session.get("/page/frame?region=camera") as reply:
                    await reply.read()
                refreshes += 1
                await asyncio.sleep(0.15 + rest)

    tabs = [asyncio.create_task(tab()) for _ in range(pages)]
    await asyncio.sleep(seconds)
    for each in tabs:
        each.cancel()
        with suppress(asyncio.CancelledError):
            await each
    return refreshes


def pages(options: argparse.Namespace) -> None:
    def labelled() -> float:
        lines = get(f"{page}metrics")[1].decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("mote_frames_total"))

    rates, refreshes = {0: [], PAGES: []}, 0
    with serving(options) as page:
        for count in (0, PAGES) * 3:
            before, start = labelled(), time.perf_counter()
            refreshes += asyncio.run(browse(page, count, options.seconds))
            rates[count].append((labelled() - before) / (time.perf_counter() - start))
    closed, opened = (np.median(rates[count]) for count in rates)
    print(
        f"labels a second: {closed:.1f} with no page, {opened:.1f} with {PAGES} "
        f"({opened / closed - 1:+.1%}; goal: -10%); "
        f"a page refreshed every {3 * options.seconds * PAGES / refreshes:.1f} s"
    )


PARTS = {part.__name__: part for part in (trigger, upload, callers, idle, pages)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--fps", type=float, default=30)
    parser.add_argument("--triggers", type=int, default=10_000)
    parser.add_argument("--turns", type=int, default=300)
    parser.add_argument("--seconds", type=float, default=20)
    chosen = parser.parse_intermixed_args()
    print(f"{processor()}, {chosen.threads} threads, {chosen.bundle}")
    for name in chosen.parts or PARTS:
        PARTS[name](chosen)
