"""A camera or a network stream as a source, which opens again after every fault."""

import itertools
import math
import time
from collections.abc import Generator
from typing import Any, Literal, Protocol

import cv2
import numpy as np

from mote_edge.runtime.data.bit_depths import RunningWhite, to_8_bits
from mote_edge.runtime.stream.sources.lag import LagEstimator, usual_lag
from mote_edge.runtime.stream.sources.passwords import hide_passwords
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.stream.sources.source import Fault, Frame
from mote_edge.runtime.stream.sources.timeline import Timeline
from mote_edge.runtime.stream.sources.tunnel import Tunnel
from mote_edge.runtime.stream.sources.web_camera import SNAPSHOT_S
from mote_edge.runtime.system.types import Picture

_SECOND_CHANCE_S = 2.0
_FLAT_LEVELS = 4
_AFTER_WORKING = "It was working, so it may be restarting, or have lost its power, its cable or the network."
_STAMPED = ("rtsp:", "rtsps:", "rtmp:", "rtmps:", "srt:")
_Outcome = Fault | Literal["snapshot", "recording"]


class Connection(Protocol):
    advice: str
    """What to check if it has never opened."""

    def open(self) -> Any:
        """Give a `cv2.VideoCapture`, or something like one."""


class LiveSource:
    live = True

    def __init__(
        self, settings: SourceSettings, *connections: Connection, tunnel: Tunnel | None = None
    ) -> None:
        """Each of `connections` is a way to read the same source. The one that last worked is tried first."""
        self.name = hide_passwords(settings.address)
        self._settings, self._connections = settings, list(connections)
        self._tunnel = tunnel
        self._web = self.name.lower().startswith(("http:", "https:"))
        self._indices, self._pictures_read = itertools.count(), 0
        self._last: Picture | None = None
        self._same_since: float | None = None
        self._frozen = False
        self._white = RunningWhite()

    def frames(self) -> Generator[Frame | Fault]:
        while True:
            start, before, outcomes = time.monotonic(), self._pictures_read, []
            for place, connection in enumerate(self._connections):
                outcomes.append((yield from self._connect(connection)))
                if self._pictures_read > before:
                    self._connections.insert(0, self._connections.pop(place))
                if self._pictures_read > before or time.monotonic() - start >= self._settings.timeout:
                    break
            outcome = outcomes[-1 if self._pictures_read > before else 0]
            if isinstance(outcome, Fault):
                self._same_since = None
                yield outcome
            elif outcome == "snapshot":
                time.sleep(max(0, start + SNAPSHOT_S - time.monotonic()))
            else:
                return

    def close(self) -> None:
        """`frames` releases the captures that it opens."""
        if self._tunnel:
            self._tunnel.close()

    def _connect(self, connection: Connection) -> Generator[Frame, None, _Outcome]:
        start = time.monotonic()
        try:
            capture = connection.open()
            try:
                if capture.isOpened():
                    return (yield from self._read(capture, start))
            finally:
                capture.release()
        except cv2.error:  # a USB camera's broken JPEG, for one
            return Fault("stopped", "it gave a frame that cannot be decoded.")
        if self._tunnel and self._tunnel.refusal:
            return Fault("unreachable", f"it cannot be opened. {self._tunnel.refusal}")
        advice = _AFTER_WORKING if self._pictures_read else connection.advice
        if time.monotonic() - start >= self._settings.timeout:
            return Fault("silent", f"it does not answer. {advice}")
        return Fault("unreachable", f"it cannot be opened. {advice}")

    def _read(self, capture: cv2.VideoCapture, opened: float) -> Generator[Frame, None, _Outcome]:
        """Give one connection's frames, and then what ended it, or what it was if it ended as it should."""
        timeline, given = Timeline(capture), 0
        lags = LagEstimator(opened, usual_lag(self.name), self._settings.lag)
        # FFmpeg makes up the stamps of Motion JPEG, and of bare streams.
        stamped = self.name.lower().startswith(_STAMPED) or ".m3u8" in self.name
        recorded = self._web and timeline.listed > 1 and capture.get(cv2.CAP_PROP_FPS) > 0  # a video file
        while (picture := _next_picture(capture, self._white)) is not None:
            given += 1
            self._pictures_read += 1
            clock = timeline.advance()
            recorded = recorded and not timeline.overran()
            if recorded:
                yield Frame(next(self._indices), time.time(), picture, clock, timeline.fps)
            elif self._has_frozen(picture):
                return Fault("frozen", "it repeats one picture, bit for bit.")
            elif not self._frozen:
                now = time.monotonic()
                same_for = now - (self._same_since or now)
                lag = now - lags.taken(now, clock if stamped else None)
                yield Frame(next(self._indices), time.time(), picture, now, same_for=same_for, lag=lag)
        if not given:
            return Fault("silent", "it opens, but gives no frame.")
        if self._web and given == 1:
            return "snapshot"
        return "recording" if recorded and timeline.reached(0.9) else Fault("stopped", "its frames stopped.")

    def _has_frozen(self, picture: Picture) -> bool:
        """Say whether it is time to open the source again. It stays frozen until its picture changes."""
        now = time.monotonic()
        if self._last is None or not _identical(picture, self._last):
            self._last, self._frozen, self._same_since = picture, False, now
        if self._same_since is None:
            self._same_since = now
        allowed = min(self._settings.frozen_after, _SECOND_CHANCE_S if self._frozen else math.inf)
        # A covered or blinded lens may give one flat picture, and opening the camera again would not help.
        overdue = 0 < allowed <= now - self._same_since and not _is_flat(picture)
        self._frozen |= overdue
        return overdue


def _next_picture(capture: cv2.VideoCapture, white: RunningWhite) -> Picture | None:
    read, picture = capture.read()
    if not read:
        return None
    if (
        picture.dtype != np.uint8
    ):  # a GStreamer pipeline may end in 16 bits, in grey, or with a fourth channel
        picture = to_8_bits(picture, white.level(picture))
    if picture.ndim == 2:
        return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(picture, cv2.COLOR_BGRA2BGR) if picture.shape[2] == 4 else picture


def _is_flat(picture: Picture) -> bool:
    return bool(np.ptp(picture[::8, ::8], axis=(0, 1)).max() <= _FLAT_LEVELS)


def _identical(one: Picture, other: Picture) -> bool:
    return np.array_equal(one[::32], other[::32]) and np.array_equal(one, other)
