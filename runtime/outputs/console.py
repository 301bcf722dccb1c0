"""Labels on standard output, for programs and for people."""

from __future__ import annotations

import json
import shutil
import sys
import time
from dataclasses import asdict

from mote_edge.runtime.decisions.decider import Prediction
from mote_edge.runtime.sources.source import Frame


def describe(prediction: Prediction) -> str:
    return f"{prediction.label or prediction.state}  {prediction.confidence:.0%}"


class JsonLines:
    def __init__(self, source: str, bundle: str) -> None:
        self._source, self._bundle = source, bundle

    def write(self, frame: Frame, prediction: Prediction) -> None:
        record = {"frame": frame.index, "source": self._source, "time": frame.time, "bundle": self._bundle}
        file = {"file": str(frame.file)} if frame.file else {}
        print(json.dumps({**record, **file, **asdict(prediction)}), flush=True)

    def close(self) -> None:
        """Every line is flushed already."""


class LiveLine:
    """One line that a terminal redraws. Photos, and frames that go to a file or pipe, get a line each."""

    def __init__(self) -> None:
        self._frames = 0
        self._start = self._last = time.monotonic()
        self._interval = 0.0
        self._redrawing = False

    def write(self, frame: Frame, prediction: Prediction) -> None:
        now = time.monotonic()
        self._frames += 1
        self._interval += (now - self._last - self._interval) / min(self._frames, 20)
        self._last = now
        place = frame.file or f"frame {frame.index}  {1 / self._interval:.1f} fps"
        line = f"{place}  {describe(prediction)}"
        self._redrawing = frame.file is None and sys.stdout.isatty()
        if self._redrawing:
            print(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K", end="", flush=True)
        else:
            print(line, flush=True)

    def close(self) -> None:
        if self._redrawing:
            print()
        if self._frames:
            seconds = self._last - self._start
            print(
                f"frames: {self._frames} in {seconds:.1f} s, {self._frames / seconds:.1f} a second",
                file=sys.stderr,
            )
