"""A window for each source."""

import subprocess
import sys
import time

import cv2

from mote_edge.runtime.integrations.drawing import annotated
from mote_edge.runtime.stream.output import Labelled, Output, StreamEndedError, as_utf_8
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Picture

_LONGEST_SIDE = 1280
_QUIT = (ord("q"), 27)
_REST = 4
"""Windows belong to the main thread, so drawing rests for this many times as long as it took."""


class Windows(Output):
    name = "window"

    def __init__(self) -> None:
        # In another process, as Qt ends the one in which it finds no screen.
        trial = subprocess.run(
            [sys.executable, "-c", "import cv2; cv2.namedWindow('mote-edge')"],
            capture_output=True,
            check=False,
        )
        if trial.returncode:
            raise MoteError(
                "cannot open a window: there is no screen, or this OpenCV is a headless one. "
                "Use --http 8080 and a browser, or put opencv-python in place of opencv-python-headless."
            )
        self._fresh: dict[str, Labelled] = {}
        self._shown: dict[str, Picture] = {}
        self._seen: set[str] = set()
        self._rest_until = 0.0

    def write(self, labelled: Labelled) -> None:
        self._fresh[labelled.source] = labelled

    def announce(self, happened: Event) -> None:
        if happened["event"] == "source_lost":
            source = happened["source"]
            self._fresh.pop(source, None)
            if source in self._shown:
                blank = self._shown[source] * 0
                cv2.putText(blank, "source lost", (10, 25), cv2.FONT_HERSHEY_SIMPLEX, 0.65, (255, 255, 255))
                self._show(source, blank)

    def poll(self) -> None:
        start = time.monotonic()
        if start < self._rest_until:
            return
        for source in self._shown:
            # GTK has no answer, and gives -1, until a window is closed as well as after.
            if cv2.getWindowProperty(as_utf_8(source), cv2.WND_PROP_VISIBLE) >= 1:
                self._seen.add(source)
            elif source in self._seen:
                raise StreamEndedError
        while self._fresh:
            source, labelled = self._fresh.popitem()
            self._show(source, annotated(labelled, _LONGEST_SIDE))
        if self._shown and cv2.waitKey(1) in _QUIT:
            raise StreamEndedError
        self._rest_until = start + (1 + _REST) * (time.monotonic() - start)

    def close(self) -> None:
        cv2.destroyAllWindows()

    def _show(self, source: str, picture: Picture) -> None:
        if source not in self._shown:
            cv2.namedWindow(as_utf_8(source), cv2.WINDOW_AUTOSIZE | cv2.WINDOW_GUI_NORMAL)
        self._shown[source] = picture
        cv2.imshow(as_utf_8(source), picture)
