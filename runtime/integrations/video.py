"""A video file with each frame's label drawn on it."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import cv2

from mote_edge.runtime.integrations.drawing import annotated
from mote_edge.runtime.stream.output import Labelled, Output
from mote_edge.runtime.stream.relay import Relay
from mote_edge.runtime.stream.sources.video import opencv_takes
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Picture

_SUFFIXES = (".mp4", ".mkv", ".avi", ".mov")
_LIVE_FPS = 15
_LONGEST_GAP_S = 60
_LONGEST_SIDE = 3840
_ROOM = 8
RESERVE = 32 << 20
"""Bytes of the disk that pictures leave free, so that a video can be finished and records still written."""


def open_video(path: Path, fps: float, like: Picture) -> cv2.VideoWriter:
    """Start an .mp4 file for pictures of the size of `like`."""
    size = like.shape[1], like.shape[0]
    # An absolute path, so that FFmpeg does not take "12:30.mp4" for a protocol.
    writer = cv2.VideoWriter(str(path.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), fps, size)
    if not writer.isOpened():
        raise MoteError(f"cannot write the video {path}. Check that its folder can be written to.")
    return writer


def require_space(folder: Path) -> None:
    if shutil.disk_usage(folder).free < RESERVE:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def require_writable(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise MoteError(f"cannot write to {folder}. Check its permissions, or name another folder.")


class AnnotatedVideo(Output):
    """One source's frames. A recording keeps its frame rate, and a live source plays in real time."""

    def __init__(self, path: Path, source: str, *, live: bool) -> None:
        if path.suffix.lower() not in _SUFFIXES:
            raise MoteError(f"cannot write {path} as a video. End its name in {', '.join(_SUFFIXES)}.")
        if not opencv_takes(str(path.absolute())):
            raise MoteError(f"the path {str(path.absolute())!a} is not valid UTF-8. Give --video another.")
        require_writable(path.parent)
        if live:  # a service that starts again must not erase what it saw before
            others = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(2))
            path = next(name for name in itertools.chain([path], others) if not name.exists())
        self.name, self._path, self._source = str(path), path, source
        self._writer: cv2.VideoWriter | None = None
        self._size = (0, 0)
        self._due = 0.0
        self._shown: Picture | None = None
        self._relay = Relay(self._encode, _ROOM if live else None, self._finish)

    def write(self, labelled: Labelled) -> None:
        if labelled.source == self._source and labelled.first:
            self._relay.put(labelled)

    def poll(self) -> str | None:
        return self._relay.poll()

    def close(self) -> None:
        self._relay.close()

    def _encode(self, labelled: Labelled) -> None:
        require_space(self._path.parent)  # as OpenCV says nothing of a write that fails
        frame = labelled.frame
        copies = self._recorded_copies(frame.clock, frame.fps) if frame.fps else self._copies(frame.clock)
        if not (copies or frame.fps):
            return
        picture = annotated(labelled, _LONGEST_SIDE)
        if self._writer is None:
            try:
                self._writer = open_video(self._path, frame.fps or _LIVE_FPS, picture)
            except MoteError as error:
                raise OSError(str(error)) from error
            self._size = picture.shape[1], picture.shape[0]
        if picture.shape[1::-1] != self._size:
            picture = cv2.resize(picture, self._size, interpolation=cv2.INTER_AREA)
        for left in reversed(range(copies)):  # a recording's frame stays until the next one's time
            self._writer.write(self._shown if left and self._shown is not None else picture)
        self._shown = picture if frame.fps else None

    def _recorded_copies(self, clock: float, fps: float) -> int:
        """Count the frames up to the one nearest to a recording's stamp, as its rate may vary."""
        if self._writer is None or clock - self._due > _LONGEST_GAP_S:
            self._due = clock
        copies = max(0, round((clock - self._due) * fps) + 1)
        self._due += copies / fps
        return copies

    def _copies(self, clock: float) -> int:
        """Count the video's frames that have fallen due. A gap of over a second is cut out."""
        if clock - self._due > 1:
            self._due = clock
        copies = max(0, int((clock - self._due) * _LIVE_FPS // 1) + 1)
        self._due += copies / _LIVE_FPS
        return copies

    def _finish(self) -> None:
        if self._writer is not None:
            self._writer.release()
