"""A camera as a source."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Iterator

import cv2

from mote_edge.runtime.errors import MoteError
from mote_edge.runtime.sources.source import Frame

_PATIENCE_S = 10


class CameraSource:
    """Reads beside inference and gives the newest frame, so that labels do not fall behind a fast camera."""

    def __init__(self, name: str, capture: cv2.VideoCapture) -> None:
        if not capture.isOpened():
            raise MoteError(
                f"cannot open camera {name}. Check that it is plugged in, that no other program is using it, "
                "and that you are in the `video` group; `ls /dev/video*` lists cameras."
            )
        self.name = name
        self._newest: Frame | None = None
        self._ended = False
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read, args=(capture,), name="camera", daemon=True)
        self._reader.start()

    def frames(self) -> Iterator[Frame]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._newest is not None or self._ended, _PATIENCE_S)
                frame, self._newest = self._newest, None
            if frame is None:
                raise MoteError(f"camera {self.name} gives no more frames. Check its cable, and start again.")
            yield frame

    def close(self) -> None:
        self._ended = True
        self._reader.join(_PATIENCE_S)

    def _read(self, capture: cv2.VideoCapture) -> None:
        try:
            for index in itertools.count():
                read, picture = capture.read()
                if not read or self._ended:
                    return
                with self._changed:
                    self._newest = Frame(index, time.time(), picture)
                    self._changed.notify()
        finally:
            capture.release()
            with self._changed:
                self._ended = True
                self._changed.notify()
