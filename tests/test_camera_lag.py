"""A trigger is answered by a frame that was taken after it, however late the camera's frames arrive."""

import itertools
import signal
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from mote_edge.runtime.stream.loop import StreamSettings
from mote_edge.runtime.stream.sources.lag import LagEstimator, usual_lag
from tests.servers import RtspCamera

pytest_plugins = ["tests.stream_fixtures"]

BITS = 16


def numbered(number):
    """Draw a number as black and white bars."""
    return np.tile((255 * (number >> np.arange(BITS) & 1)).astype(np.uint8).repeat(8), (48, 1))


def number_in(picture):
    return int((picture[24, 4::8, 0] > 127) @ 2 ** np.arange(BITS))


@contextmanager
def filming(folder, fps, held):
    """Film numbered frames, and send each `held` frames later. Gives the camera, and when each was taken."""
    camera, taken = RtspCamera(folder), []
    raw = ("-f", "rawvideo", "-pix_fmt", "gray", "-s", f"{8 * BITS}x48", "-r", str(fps), "-probesize", "32")
    pipe = camera.publish(*raw, "-i", "-", "-pix_fmt", "yuv420p")

    def film():
        start = time.monotonic()
        with suppress(OSError, ValueError):  # the pipe is closed
            for number in itertools.count():
                taken.append(start + number / fps)
                time.sleep(max(0, taken[-1] - time.monotonic()))
                if number >= held:
                    pipe.write(numbered(number - held).tobytes())

    threading.Thread(target=film, daemon=True).start()
    try:
        yield camera, taken
    finally:
        camera.process.send_signal(signal.SIGCONT)
        camera.stop()


def test_an_rtsp_camera_answers_with_a_frame_taken_after_the_trigger(run, tmp_path):
    with filming(tmp_path, fps=25, held=4) as (camera, taken):
        stream = run(camera.url, stream=StreamSettings(trigger_only=True))
        for stall in (0, 0, 0, 1, 0):  # the first comes while the frames of the opening still rush in
            camera.process.send_signal(signal.SIGSTOP)
            time.sleep(stall)
            asked, reply = time.monotonic(), stream.shared.triggers.ask({"timeout": 30})
            time.sleep(stall / 2)
            camera.process.send_signal(signal.SIGCONT)
            (answer,) = reply.result(60)["answers"]
            (frame,) = (each.frame for each in stream.seen.frames if each.frame.index == answer["frame"])
            assert taken[number_in(frame.picture)] >= asked


def test_a_stall_is_measured_and_the_lag_returns_to_its_allowance():
    stamps = np.arange(100) / 10
    arrivals = np.maximum(50 + stamps, 51 + stamps / 100)  # the first second's come in a rush
    arrivals[40:60] = arrivals[60]
    estimator = LagEstimator(opened=49.9, usual=0.25)
    taken = np.array([estimator.taken(*each) for each in zip(arrivals, stamps, strict=True)])
    assert (taken <= 50 + stamps).all()
    assert (50 + stamps - taken)[20:] == pytest.approx(0.25 + 0.3)


def test_stamps_that_stood_still_are_forgotten():
    estimator = LagEstimator(opened=0, usual=0.25, given=0.1)
    lags = [at / 10 + 8 * (at > 50) - estimator.taken(at / 10 + 8 * (at > 50), at / 10) for at in range(300)]
    assert (lags[60], lags[-1]) == pytest.approx((8.1, 0.1))


def test_a_snapshot_was_taken_when_it_was_asked_for():
    assert LagEstimator(opened=7, usual=0.25).taken(9, None) == 6.75


@pytest.mark.parametrize(
    ("address", "seconds"),
    [
        ("0", 0),
        ("http://camera/video", 0.25),
        ("rtspsrc location=rtsp://camera ! decodebin", 2.25),
        ("rtspsrc location=rtsp://camera latency=100 ! decodebin", 0.35),
    ],
)
def test_each_kind_of_source_has_its_allowance(address, seconds):
    assert usual_lag(address) == seconds
