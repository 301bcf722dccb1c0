"""A video file as a source."""

import itertools
import logging
import time
from collections.abc import Generator
from pathlib import Path

import cv2

from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.stream.sources.timeline import Timeline
from mote_edge.runtime.system.errors import MoteError

log = logging.getLogger(__name__)


def opencv_takes(name: str) -> bool:
    """OpenCV crashes on a name whose bytes are not UTF-8."""
    return not any("\ud800" <= character <= "\udfff" for character in name)


class VideoSource:
    """Gives every frame, upright."""

    live = False

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        with path.open("rb") as file:
            # An absolute path, so that FFmpeg does not take "12:30.mp4" for a protocol.
            name = str(path.absolute())
            self._capture = cv2.VideoCapture(
                name if opencv_takes(name) else f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG
            )
        # FFmpeg plays a text file, by drawing it.
        if not self._capture.isOpened() or self._capture.get(cv2.CAP_PROP_FOURCC) == int.from_bytes(
            b"ansi", "little"
        ):
            raise MoteError(f"cannot open {path}: it is damaged, or is not a video. Check that it plays.")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)

    def frames(self) -> Generator[Frame]:
        timeline = Timeline(self._capture)
        for index in itertools.count():
            read, picture = self._capture.read()
            if not read and index == 0:
                raise MoteError(f"{self.name} has no frame that can be decoded. Check that it plays.")
            if not read:
                if not timeline.reached(0.9):
                    log.warning(
                        "%s ended after %d of about %d frames: it may be cut short",
                        self.name,
                        index,
                        timeline.listed,
                    )
                return
            yield Frame(index, time.time(), picture, timeline.advance(), timeline.fps)

    def close(self) -> None:
        self._capture.release()
