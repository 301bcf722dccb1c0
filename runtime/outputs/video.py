"""A video file with each frame's label drawn on it."""

from __future__ import annotations

from pathlib import Path

import cv2

from mote_edge.runtime.arrays import Picture
from mote_edge.runtime.decisions.decider import Prediction
from mote_edge.runtime.errors import MoteError
from mote_edge.runtime.outputs.console import describe
from mote_edge.runtime.sources.source import Frame


def open_video(path: Path, fps: float, like: Picture) -> cv2.VideoWriter:
    """Start an .mp4 file for pictures of the size of `like`."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), fps, (like.shape[1], like.shape[0]))
    if not writer.isOpened():
        raise MoteError(f"cannot write the video {path}. Check that its folder can be written to.")
    return writer


class AnnotatedVideo:
    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._writer: cv2.VideoWriter | None = None

    def write(self, frame: Frame, prediction: Prediction) -> None:
        picture = frame.picture.copy()
        if self._writer is None:
            self._writer = open_video(self._path, self._fps, picture)
        picture[:36] //= 4
        cv2.putText(
            picture,
            describe(prediction),
            (10, 25),
            cv2.FONT_HERSHEY_SIMPLEX,
            0.65,
            (255,) * 3,
            1,
            cv2.LINE_AA,
        )
        self._writer.write(picture)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
