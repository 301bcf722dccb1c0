"""A camera or a network stream as a source, which opens again after every fault."""

import itertools
import math
import time
from collections.abc import Generator
from typing import Literal, Protocol

import cv2
import numpy as np

from mote_edge.runtime.stream.sources.passwords import hide_passwords
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.stream.sources.source import Fault, Frame
from mote_edge.runtime.system.types import Picture

_SNAPSHOT_S = 0.1
"""The least time between two requests to an address that gives one picture."""
_SECOND_CHANCE_S = 2.0


class Connection(Protocol):
    advice: str
    """What to check when it does not open."""

    def open(self) -> cv2.VideoCapture: ...


class LiveSource:
    live = True

    def __init__(self, settings: SourceSettings, connection: Connection) -> None:
        self.name = hide_passwords(settings.address)
        self._settings, self._connection = settings, connection
        self._web = self.name.lower().startswith(("http:", "https:"))
        self._indices = itertools.count()
        self._last: Picture | None = None
        self._same_since: float | None = None
        self._frozen = False

    def frames(self) -> Generator[Frame | Fault]:
        while True:
            start = time.monotonic()
            capture = self._connection.open()
            try:
                if capture.isOpened():
                    outcome = yield from self._read(capture)
                elif time.monotonic() - start >= self._settings.timeout:
                    outcome = Fault("silent", f"it does not answer. {self._connection.advice}")
                else:
                    outcome = Fault("unreachable", f"it cannot be opened. {self._connection.advice}")
            except cv2.error:  # a USB camera's broken JPEG, for one
                outcome = Fault("stopped", "it gave a frame that cannot be decoded.")
            finally:
                capture.release()
            if isinstance(outcome, Fault):
                self._same_since = None
                yield outcome
            elif outcome == "snapshot":
                time.sleep(max(0, start + _SNAPSHOT_S - time.monotonic()))
            else:
                return

    def close(self) -> None:
        """`frames` releases what it opens."""

    def _read(
        self, capture: cv2.VideoCapture
    ) -> Generator[Frame, None, Fault | Literal["snapshot", "recording"]]:
        """Give one connection's frames, and then what ended it, or what it was if it ended as it should."""
        listed, fps = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        if not (self._web and listed > 1 and fps > 0):  # no video file on a web server
            listed = 0
        given = 0
        while (picture := _next_picture(capture)) is not None:
            given += 1
            if given <= listed:
                index = next(self._indices)
                yield Frame(index, time.time(), picture, index / fps, fps)
            elif self._has_frozen(picture):
                return Fault("frozen", "it repeats one picture, bit for bit.")
            elif not self._frozen:
                yield Frame(next(self._indices), time.time(), picture, time.monotonic())
        if not given:
            return Fault("silent", "it opens, but gives no frame.")
        if self._web and given == 1:
            return "snapshot"
        return (
            "recording" if 0.9 * listed <= given <= 1.1 * listed else Fault("stopped", "its frames stopped.")
        )

    def _has_frozen(self, picture: Picture) -> bool:
        """Say whether it is time to open the source again. It stays frozen until its picture changes."""
        now = time.monotonic()
        if self._last is None or not _identical(picture, self._last):
            self._last, self._frozen, self._same_since = picture, False, now
        if self._same_since is None:
            self._same_since = now
        allowed = min(self._settings.frozen_after, _SECOND_CHANCE_S if self._frozen else math.inf)
        overdue = 0 < allowed <= now - self._same_since
        self._frozen |= overdue
        return overdue


def _next_picture(capture: cv2.VideoCapture) -> Picture | None:
    read, picture = capture.read()
    if not read:
        return None
    if picture.ndim == 2:  # a GStreamer pipeline may end in grey, or with a fourth channel
        return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(picture, cv2.COLOR_BGRA2BGR) if picture.shape[2] == 4 else picture


def _identical(one: Picture, other: Picture) -> bool:
    return np.array_equal(one[::32], other[::32]) and np.array_equal(one, other)
