"""Opening each kind of live source with OpenCV."""

import logging
import os
import re
import sys
import time

import cv2

from mote_edge.runtime.stream.sources.diagnosis import diagnose_rtsp
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.system.errors import MoteError

log = logging.getLogger(__name__)


class Camera:
    """A USB camera, by its number or its device."""

    advice = (
        "Check that it is plugged in, that no other program is using it, "
        "and that you are in the `video` group; `ls /dev/video*` lists cameras."
    )

    def __init__(self, settings: SourceSettings) -> None:
        self._address, self._mode = settings.address, settings.camera
        self._warned = False

    def open(self) -> cv2.VideoCapture:
        if self._address.isdecimal():
            # Left to choose, JetPack's and Debian's OpenCV take GStreamer, which ignores the mode.
            capture = cv2.VideoCapture(
                int(self._address), cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY
            )
        else:
            capture = cv2.VideoCapture(self._address, cv2.CAP_V4L2)
        if capture.isOpened():
            self._set_mode(capture)
        return capture

    def _set_mode(self, capture: cv2.VideoCapture) -> None:
        mode = self._mode
        # In this order: the format decides which sizes there are, and the size which rates.
        wanted: dict[int, float] = {}
        if mode.format:
            wanted[cv2.CAP_PROP_FOURCC] = cv2.VideoWriter.fourcc(*mode.format)
        if mode.size:
            wanted[cv2.CAP_PROP_FRAME_WIDTH], wanted[cv2.CAP_PROP_FRAME_HEIGHT] = mode.size
        if mode.fps:
            wanted[cv2.CAP_PROP_FPS] = mode.fps
        for setting, value in wanted.items():
            capture.set(setting, value)
        if not self._warned and any(abs(capture.get(key) - value) > 0.5 for key, value in wanted.items()):
            self._warned = True
            log.warning(
                "camera %s does not have that mode, and gives %dx%d %s at %g frames a second. "
                "`v4l2-ctl --list-formats-ext` lists its modes.",
                self._address,
                capture.get(cv2.CAP_PROP_FRAME_WIDTH),
                capture.get(cv2.CAP_PROP_FRAME_HEIGHT),
                (int(capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little").decode("latin-1"),
                capture.get(cv2.CAP_PROP_FPS),
            )


class NetworkStream:
    """RTSP, HTTP and whatever else FFmpeg reads."""

    advice = "Check its address, its password and the network."

    def __init__(self, settings: SourceSettings) -> None:
        if not cv2.videoio_registry.hasBackend(cv2.CAP_FFMPEG):
            raise MoteError(
                "this OpenCV was built without FFmpeg, so it reads no network stream. "
                "Give --source a GStreamer pipeline, or `pip install opencv-python-headless`."
            )
        scheme, _, rest = settings.address.partition("://")
        if re.search(r"[#?/]|%(?![\da-fA-F]{2})", rest.rpartition("@")[0]):
            self.advice += " In a password, write # as %23, ? as %3F, / as %2F and % as %25."
        self._url, self._timeout = f"{scheme.lower()}://{rest}", settings.timeout
        self._usual_advice, self._in_doubt = self.advice, scheme.lower() == "rtsp"
        # OpenCV would open one stream at a time, so that a silent camera kept the others waiting.
        os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")

    def open(self) -> cv2.VideoCapture:
        # Each further thread of the decoder would hold a frame back. Debian 12's OpenCV has no such setting.
        threads = [cv2.CAP_PROP_N_THREADS, 2] if hasattr(cv2, "CAP_PROP_N_THREADS") else []
        # FFmpeg by name: the backends that OpenCV would try next print the address, password and all.
        start = time.monotonic()
        capture = cv2.VideoCapture(self._url, cv2.CAP_FFMPEG, _deadlines(self._timeout) + threads)
        if capture.isOpened():
            self._in_doubt = False  # its address and its password are right
        elif self._in_doubt:
            refused = time.monotonic() - start < self._timeout
            self.advice = (refused and diagnose_rtsp(self._url)) or self._usual_advice
        return capture


class GStreamerPipeline:
    advice = "Try it with `gst-launch-1.0`, with fakesink in place of appsink."

    def __init__(self, settings: SourceSettings) -> None:
        if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise MoteError(
                "this OpenCV was built without GStreamer, as all of pip's are. Use the system's: "
                "`pip uninstall opencv-python opencv-python-headless`, `sudo apt install python3-opencv` "
                "(JetPack has its own), and an environment made with --system-site-packages."
            )
        self._pipeline, self._timeout = settings.address, settings.timeout
        if "libcamerasrc" in self._pipeline and "format=" not in self._pipeline:
            self.advice += " libcamerasrc needs a format: `libcamerasrc ! video/x-raw,format=NV12`."
        if not re.search(r"\bappsink\b", self._pipeline):
            self._pipeline += " ! videoconvert ! video/x-raw,format=BGR ! appsink drop=true max-buffers=1"

    def open(self) -> cv2.VideoCapture:
        # Before 4.7, OpenCV's GStreamer backend refuses to open if it is given deadlines.
        has_deadlines = tuple(map(int, cv2.__version__.split(".")[:2])) >= (4, 7)
        return cv2.VideoCapture(
            self._pipeline, cv2.CAP_GSTREAMER, _deadlines(self._timeout) if has_deadlines else []
        )


def _deadlines(seconds: float) -> list[int]:
    milliseconds = round(1000 * seconds)
    return [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, milliseconds, cv2.CAP_PROP_READ_TIMEOUT_MSEC, milliseconds]
