"""A large record, a kill, and what an event writes: python -m benchmarks.record BUNDLE [--events 1000000]

The events are made up: items of 81 classes, half of them with feedback, in which one key in ten is wrong.
They are spread over 30 days, and then over one. All that is measured goes through a real `serve`.
"""

import argparse
import os
import random
import signal
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import cv2
from benchmarks.client import Client

from mote_edge import Candidate
from mote_edge.bench.timing import camera_frame
from mote_edge.runtime.stream.record.entries import Truth
from mote_edge.runtime.stream.record.queries import day_span
from mote_edge.runtime.stream.record.record import Record
from mote_edge.runtime.stream.record.writer import RecordSettings
from mote_edge.runtime.system.events import event
from mote_edge.runtime.system.hardware import processor, usable_cores

JPEG = cv2.imencode(".jpg", cv2.resize(camera_frame(), (640, 480)))[1].tobytes()
NAMES = [f"product number {number}" for number in range(81)]
RUNS = 5


def serve(bundle: Path, state: Path, *flags: str) -> Client:
    return Client(
        ["-m", "mote_edge", "serve", "--bundle", bundle, "--state", state, "--record-days", 60, *flags]
    )


def fill(state: Path, events: int, days: int) -> None:
    """The last day is yesterday."""
    dice, end = random.Random(0), day_span("today")[0]
    with closing(Record(RecordSettings(state, days=60), is_sure=lambda *_: True)) as record:
        record.totals.begin("belt", finds=True)
        for number in range(events):
            first, when = dice.randrange(len(NAMES)), end - days * 86_400 * (1 - number / events)
            top = [Candidate(NAMES[first - place], 0.95 / 20**place) for place in range(5)]
            answer = {
                "label": top[0].label,
                "state": "known",
                "class_id": first,
                "confidence": 0.95,
                "task": "food",
            }
            fields = {
                "time": when,
                "source": "belt",
                "frame": number,
                "bundle": "0123456789ab",
                "track": number,
            }
            shift = record.totals.add("belt", top[0].label)
            added = record.add(event("item", **fields, **answer), None, "belt", top, shift)
            if number % 2:
                key = dice.choice(NAMES) if dice.random() < 0.1 else top[dice.random() < 0.05].label
                place = next((at for at, each in enumerate(top, 1) if each.label == key), 0)
                record.set_truth(record.recent(added["id"]), Truth(key, "till", place, not place))
            if number % 2000 == 0:
                record.tidy()
                record.writer.flush(600)
        record.writer.flush(600)


def large(bundle: Path, scratch: Path, events: int, days: int) -> None:
    fill(full := scratch / f"{days} days", events, days)
    starts: dict[Path, list[float]] = {full: [], scratch / "empty": []}
    for _ in range(RUNS):
        for state, times in starts.items():
            with serve(bundle, state) as server:
                times.append(server.start_s)
    seconds = []
    with serve(bundle, full) as server:
        for _ in range(RUNS):
            start = time.perf_counter()
            summary = server.ask("/history/summary?day=yesterday")
            seconds.append(time.perf_counter() - start)
    size, (with_record, without) = (
        (full / "record.sqlite").stat().st_size,
        map(statistics.median, starts.values()),
    )
    print(
        f"{events:,} events in {days} days, {size / 1e6:.0f} MB: the summary of a day's "
        f"{summary['entries']:,} takes {statistics.median(seconds):.3f} s; "
        f"a start takes {with_record:.2f} s, and with none {without:.2f} s",
        flush=True,
    )


def killed(bundle: Path, state: Path) -> None:
    losses = []
    for run in range(RUNS):
        server, answered = serve(bundle, state), {}
        end = time.time() + 2 + run / RUNS / 2
        while time.time() < end:
            answered[server.ask("/classify", JPEG)["id"]] = time.time()
        killed_at = time.time()
        server.stop(signal.SIGKILL)
        with serve(bundle, state) as server:
            kept = {each["id"] for each in server.ask("/history")}
        losses.append(
            max((killed_at - when for name, when in answered.items() if name not in kept), default=0)
        )
    print(
        f"a kill loses the last {statistics.median(losses):.2f} s, and at most {max(losses):.2f} s",
        flush=True,
    )


def written(bundle: Path, state: Path, pause: float, events: int) -> None:
    """The disk is synced after each pause, as the kernel would do between rare events."""

    def counters() -> list[int]:
        lines = dict(
            line.split(": ") for line in Path(f"/proc/{server.process.pid}/io").read_text().splitlines()
        )
        pictures = sum(each.stat().st_size for each in state.glob("pictures/*"))
        return [int(lines[name]) - pictures for name in ("wchar", "write_bytes")]

    with serve(bundle, state) as server:
        time.sleep(2)
        before = counters()
        for _ in range(events):
            server.ask("/classify", JPEG)
            time.sleep(pause)
            for file in (*state.glob("record.sqlite-wal"), *state.glob("pictures/*")) if pause else ():
                with file.open("rb") as opened:
                    os.fsync(opened.fileno())
        time.sleep(1)
        asked, blocks = ((after - old) / events / 1000 for old, after in zip(before, counters(), strict=True))
    pace = "one at a time" if pause else "as fast as it can"
    print(
        f"{pace}, an entry writes {asked:.1f} kB besides its picture, and in whole blocks {blocks:.1f} kB",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    options = parser.parse_args()
    print(f"{processor()}, {usable_cores()} cores")
    with tempfile.TemporaryDirectory() as folder:
        written(options.bundle, Path(folder, "slow"), 0.7, 400)
        written(options.bundle, Path(folder, "fast"), 0, 1000)
        killed(options.bundle, Path(folder, "killed"))
        for spread in (30, 1) if options.events else ():
            large(options.bundle, Path(folder), options.events, spread)
