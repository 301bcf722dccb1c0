"""A camera or a network stream as a source, which opens again after every fault."""

from __future__ import annotations

import itertools
import time
from collections.abc import Generator
from typing import Protocol

import cv2
import numpy as np

from mote_edge.runtime.arrays import Picture
from mote_edge.runtime.sources.passwords import hide_passwords
from mote_edge.runtime.sources.settings import SourceSettings
from mote_edge.runtime.sources.source import Fault, Frame


class Connection(Protocol):
    advice: str
    """What to check when it does not open."""

    def open(self) -> cv2.VideoCapture: ...


class LiveSource:
    live = True

    def __init__(self, settings: SourceSettings, connection: Connection) -> None:
        self.name = hide_passwords(settings.address)
        self._settings, self._connection = settings, connection
        self._indices = itertools.count()
        self._last: Picture | None = None
        self._frozen = False

    def frames(self) -> Generator[Frame | Fault]:
        while True:
            start = time.monotonic()
            capture = self._connection.open()
            try:
                if capture.isOpened():
                    fault = yield from self._read(capture)
                elif time.monotonic() - start >= self._settings.timeout:
                    fault = Fault("silent", f"it does not answer. {self._connection.advice}")
                else:
                    fault = Fault("unreachable", f"it cannot be opened. {self._connection.advice}")
            except cv2.error:  # a USB camera's broken JPEG, for one
                fault = Fault("stopped", "it gave a frame that cannot be decoded.")
            finally:
                capture.release()
            if fault is None:
                return
            yield fault

    def close(self) -> None:
        """`frames` releases what it opens."""

    def _read(self, capture: cv2.VideoCapture) -> Generator[Frame, None, Fault | None]:
        """Give one connection's frames, and then what ended it: None for the end of a recording."""
        listed, fps = self._recording(capture)
        changed = time.monotonic()
        given = 0
        while (picture := _next_picture(capture)) is not None:
            now = time.monotonic()
            given += 1
            if given <= listed:
                index = next(self._indices)
                yield Frame(index, time.time(), picture, index / fps, fps)
                continue
            if self._last is None or not _identical(picture, self._last):
                self._last, self._frozen, changed = picture, False, now
            elif 0 < self._settings.frozen_after <= now - changed:
                self._frozen = True
                return Fault("frozen", "it repeats one picture, bit for bit.")
            if not self._frozen:
                yield Frame(next(self._indices), time.time(), picture, now)
        if not given:
            return Fault("silent", "it opens, but gives no frame.")
        return None if 0.9 * listed <= given <= 1.1 * listed else Fault("stopped", "its frames stopped.")

    def _recording(self, capture: cv2.VideoCapture) -> tuple[float, float]:
        """Give the length and rate of a video file on a web server, and zeros for anything live."""
        if self.name.lower().startswith("http"):
            listed, fps = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
            if listed > 1 and fps > 0:
                return listed, fps
        return 0, 0


def _next_picture(capture: cv2.VideoCapture) -> Picture | None:
    read, picture = capture.read()
    if not read:
        return None
    if picture.ndim == 2:  # a GStreamer pipeline may end in grey, or with a fourth channel
        return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(picture, cv2.COLOR_BGRA2BGR) if picture.shape[2] == 4 else picture


def _identical(one: Picture, other: Picture) -> bool:
    return np.array_equal(one[::32], other[::32]) and np.array_equal(one, other)
