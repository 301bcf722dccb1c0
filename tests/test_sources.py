"""Each kind of source, and each way in which one fails."""

import functools
import http.server
import itertools
import signal
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mote_edge import Classifier
from mote_edge.runtime.stream.sources import feeds as feeding
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.opening import open_source
from mote_edge.runtime.stream.sources.passwords import hide_passwords
from mote_edge.runtime.stream.sources.region import Roi
from mote_edge.runtime.stream.sources.settings import SourceSettings
from tests.miniatures import COLOURS, picture, write_photo, write_video
from tests.servers import RtspCamera, eventually, program
from tests.streaming import showing

pytest_plugins = ["tests.stream_fixtures"]


def labels(records):
    return [each["label"] for each in records if "event" not in each]


def next_event(feeds):
    return eventually(lambda: feeds.take(0.05)[0])[0]


def next_frame(feeds):
    return eventually(lambda: feeds.take(0.05)[1])[0][1]


class Usb:
    """Stands in for `cv2.VideoCapture` on a camera, which no test machine has."""

    def __init__(self):
        self.plugged, self.show, self.stuck = True, showing("red"), None
        self.opened_with, self.asked, self.open = [], [], 0
        self.mode = {cv2.CAP_PROP_FRAME_WIDTH: 64, cv2.CAP_PROP_FRAME_HEIGHT: 48}
        self._numbers = itertools.count()

    def __call__(self, *arguments):
        self.opened_with.append(arguments)
        self.open += 1
        return self

    def isOpened(self):
        return self.plugged

    def read(self):
        time.sleep(0.005)
        if self.stuck:
            self.stuck.wait()
        image = self.show(next(self._numbers)) if self.plugged else None
        return image is not None, image

    def set(self, setting, value):
        self.asked.append((setting, value))
        self.mode.setdefault(setting, value)

    def get(self, setting):
        return self.mode.get(setting, 0)

    def release(self):
        self.open -= 1


@pytest.fixture
def usb(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Usb())
    return cv2.VideoCapture


def test_a_camera_is_asked_for_its_mode_and_a_refusal_is_reported(cli, bundle, usb):
    flags = ("--bundle", bundle, "--json", "--max-frames", 1, "--camera-format", "mjpeg", "--camera-fps", 15)
    granted = cli("stream", "--source", "/dev/v4l/by-id/till", "--camera-size", "64x48", *flags)
    assert (labels(granted.records), "mode" in granted.err) == (["red"], False)
    assert usb.opened_with[0] == ("/dev/v4l/by-id/till", cv2.CAP_V4L2)
    assert usb.asked[:4] == [
        (cv2.CAP_PROP_FOURCC, int.from_bytes(b"MJPG", "little")),
        (cv2.CAP_PROP_FRAME_WIDTH, 64),
        (cv2.CAP_PROP_FRAME_HEIGHT, 48),
        (cv2.CAP_PROP_FPS, 15),
    ]
    refused = cli("stream", "--source", 2, "--camera-size", "1920x1080", *flags)
    assert (refused.err.count("gives 64x48 MJPG at 15"), usb.opened_with[-1], usb.open) == (
        1,
        (2, cv2.CAP_V4L2),
        0,
    )


def test_an_unplugged_camera_is_lost_once_and_tried_ever_more_slowly(usb, monkeypatch):
    with closing(Feeds([SourceSettings("0")])) as feeds:
        pauses = []
        monkeypatch.setattr(feeds._stop, "wait", lambda seconds: pauses.append(seconds) or time.sleep(0.001))
        before = next_frame(feeds)
        usb.plugged = False
        eventually(lambda: len(pauses) > 6)
        (lost,), frames = feeds.take(0)
        assert (lost["event"], lost["source"], lost["reason"], frames) == ("source_lost", "0", "stopped", [])
        assert pauses[:6] == [0.1, 0.2, 0.4, 0.8, 1, 1]
        usb.plugged = True
        assert next_event(feeds)["event"] == "source_restored"
        assert next_frame(feeds).index > before.index
    assert usb.open == 0


def test_a_folder_named_like_a_camera_gets_its_own_advice(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("mote_edge.runtime.stream.sources.captures.Camera.open", lambda _: cv2.VideoCapture())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "001").mkdir()
    cli("stream", "--source", "001").refused("cannot open camera", "give ./001")


def test_a_camera_that_opens_and_never_yields(usb):
    usb.show = lambda _: None
    with closing(Feeds([SourceSettings("0")])) as feeds:
        lost = next_event(feeds)
    assert (lost["reason"], lost["cause"]) == ("silent", "it opens, but gives no frame.")


def test_a_read_that_never_returns_is_reported_and_does_not_keep_the_stream_from_ending(usb):
    usb.stuck = threading.Event()
    with closing(Feeds([SourceSettings("0", timeout=0.1)])) as feeds:
        assert next_event(feeds)["reason"] == "silent"
    assert usb.open == 1
    usb.stuck.set()
    eventually(lambda: usb.open == 0)


def test_one_repeated_buffer_is_frozen_until_the_picture_changes(usb):
    usb.show = lambda _: picture("red")
    with closing(Feeds([SourceSettings("0", frozen_after=0.05)])) as feeds:
        assert next_event(feeds)["reason"] == "frozen"
        opened = len(usb.opened_with)
        eventually(lambda: len(usb.opened_with) > opened + 1)
        assert feeds.take(0) == ([], [])
        usb.show = showing("blue")
        assert next_event(feeds)["event"] == "source_restored"


def test_a_camera_that_comes_back_too_small_for_its_region_is_lost(usb):
    with closing(Feeds([SourceSettings("0", Roi(0, 0, 60, 40))])) as feeds:
        assert next_frame(feeds).region.shape == (40, 60, 3)
        usb.show = lambda number: picture("red", number)[:24, :32]
        assert "a frame of 32x24" in next_event(feeds)["cause"]


def test_a_live_source_gives_its_newest_frame_and_counts_the_rest(camera):
    with closing(Feeds([SourceSettings(camera.url)])) as feeds:
        (feed,), first = feeds.all, next_frame(feeds)
        dropped = feed.dropped
        eventually(lambda: feed.dropped > dropped + 6)  # a model of 200 ms
        with feeds._changed:
            ((_, frame),) = feeds.take(0)[1]
            assert (frame.index > first.index + 6, feed.dropped) == (True, frame.index - 1)


def test_a_file_gives_every_frame_however_slow_the_model(tmp_path):
    video = write_video(tmp_path / "a.mp4", ["red"] * 8)
    with closing(Feeds([SourceSettings(str(video))])) as feeds:
        frames = [time.sleep(0.02) or frame for frame in feeds.frames()]
    assert [(frame.index, frame.clock) for frame in frames] == [(index, index / 10) for index in range(8)]


@pytest.fixture
def web(tmp_path):
    """The address at which the test's folder is served."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_video_on_a_web_server_gives_every_frame_once(cli, bundle, tmp_path, web):
    write_video(tmp_path / "a.mkv", list(COLOURS))
    result = cli("stream", "--source", f"{web}/a.mkv", "--bundle", bundle, "--json", "--max-frames", 20)
    assert labels(result.records) == list(COLOURS)


def test_capture_times_a_video_on_a_web_server_by_its_own_clock(cli, tmp_path, web):
    write_video(tmp_path / "a.mkv", list(COLOURS))
    flags = ("--out", tmp_path, "--delay", 0, "--interval", 0, "--seconds", 5, "--keep-blurred")
    assert cli("capture", "cup", "--source", f"{web}/a.mkv", *flags).status == 0
    assert len(list((tmp_path / "cup").iterdir())) == len(COLOURS)


def test_a_snapshot_address_is_asked_again_and_again(tmp_path, web):
    write_photo(tmp_path / "now.jpg", picture("red"))
    with closing(open_source(SourceSettings(f"{web}/now.jpg")).frames()) as frames:
        first = next(frames)
        write_photo(tmp_path / "now.jpg", picture("blue"))
        assert [each.picture.mean((0, 1)).argmax() for each in (first, next(frames))] == [2, 0]
    with closing(Feeds([SourceSettings(f"{web}/now.jpg", frozen_after=0.3)])) as feeds:
        assert next_event(feeds)["reason"] == "frozen"


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_server_that_accepts_and_says_nothing_meets_the_deadline(silent_port, scheme):
    source = open_source(SourceSettings(f"{scheme}://127.0.0.1:{silent_port}/x", timeout=0.2))
    start = time.monotonic()
    assert next(source.frames()).reason == "silent"
    assert time.monotonic() - start < 25  # OpenCV's own is 30 s


def test_a_stream_that_falls_silent_meets_the_deadline(camera):
    frames = open_source(SourceSettings(camera.url, timeout=1)).frames()
    next(each for each in frames if hasattr(each, "picture"))
    camera.show, start = lambda _: None, time.monotonic()
    assert next(each for each in frames if not hasattr(each, "picture")).reason in ("stopped", "silent")
    assert time.monotonic() - start < 25


def test_dead_cameras_do_not_hold_up_a_live_one(start, camera, silent_port):
    dead = (f"rtsp://127.0.0.1:{silent_port}/x", "/dev/v4l/by-id/unplugged")
    sources = itertools.chain(*(("--source", each) for each in (*dead, camera.url)))
    stream = start(*sources, "--source-timeout", 600)
    stream.next(event="label_changed", source=camera.url, label="red")
    camera.plugged = False
    stream.next(event="source_lost", source=camera.url)
    camera.show, camera.plugged = showing("blue"), True
    assert stream.next(event="label_changed", label="blue")["previous"] is None
    assert [each["source"] for each in stream.records if each.get("reason") == "unreachable"] == [dead[1]]


def test_a_thousand_refused_opens_leave_nothing_behind(refusing_port, monkeypatch):
    opens, real = [], cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda *arguments: opens.append(1) or real(*arguments))
    monkeypatch.setattr(feeding, "RETRY_S", (0, 0))

    def held():
        return np.array([len(list(Path("/proc/self", name).iterdir())) for name in ("fd", "task")])

    before = held()
    with closing(Feeds([SourceSettings(f"rtsp://127.0.0.1:{refusing_port}/x")])) as feeds:
        assert next_event(feeds)["reason"] == "unreachable"
        eventually(lambda: len(opens) > 1000)
        assert feeds.take(0) == ([], [])
    eventually(lambda: (held() <= before).all())


def test_an_rtsp_camera_that_does_not_open_is_asked_why(tmp_path, request, refusing_port):
    camera = RtspCamera(tmp_path)
    request.addfinalizer(camera.stop)
    camera.start()
    for address, words in {
        camera.url.replace("p%40ss", "wrong"): "Check the user and the password",
        camera.url.replace("user:p%40ss@", ""): "asks for a user",
        camera.url.replace("till", "other"): "path",
        f"rtsp://127.0.0.1:{refusing_port}/till": "Check the port",
    }.items():
        with closing(open_source(SourceSettings(address, timeout=20))) as source:
            assert words in next(source.frames()).cause


def test_an_rtsp_server_stops_and_comes_back(start, tmp_path, request):
    server = RtspCamera(tmp_path)
    request.addfinalizer(server.stop)
    server.film(showing("red"))
    stream = start("--source", server.url, "--source-timeout", 20)
    name = stream.next(event="label_changed", label="red")["source"]
    server.stop()
    lost = stream.next(event="source_lost", source=name)
    server.film(showing("blue"))
    restored = stream.next(event="source_restored", source=name)
    assert stream.records.index(restored) == stream.records.index(lost) + 1  # no stale label between
    assert stream.next(event=None)["label"] == "blue"
    stream.next(event="label_changed", label="blue")
    assert (stream.stop(), name) == (0, f"rtsp://user:***@127.0.0.1:{server.port}/till")


@pytest.mark.parametrize("address", ["rtsp://user:s3cr%40t@{}/x", "http://{}/x?user=me&password=s3cr%40t"])
def test_a_password_is_in_no_output(start, refusing_port, tmp_path, address):
    address = address.format(f"127.0.0.1:{refusing_port}")
    stream = start("--source", address, "--csv", tmp_path / "a.csv")
    assert stream.next(event="source_lost")["source"] == address.replace("s3cr%40t", "***")
    assert stream.stop(signal.SIGINT) == 0
    for text in (str(stream.records), "".join(stream.messages), (tmp_path / "a.csv").read_text()):
        assert ("***" in text, "s3cr" in text) == (True, False)


@pytest.mark.parametrize(
    "words",
    [
        ("rtsp://user:s3cret@camera/x",),
        ("--source", "rtsp:/user:s3cret@camera/x"),
        ("--source", "user:s3cret!@camera/x"),
        ("--source", "rtspsrc location=rtsp://user:s3cret@camera ! appsink"),
    ],
)
def test_a_password_is_in_no_error(cli, words, monkeypatch):
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: False)
    result = cli("stream", *words)
    result.refused()
    assert "s3cret" not in result.err


@given(st.text("xyz@:/#?& !=%", min_size=1), st.sampled_from(["user", "me@example.org", ""]))
def test_any_password_is_hidden(password, user):
    assert not set(hide_passwords(f"rtsp://{user}:q{password}q@host:554/a")) & set("qyz#?& !=%")


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("rtsp://camera:554/a?channel=1", "rtsp://camera:554/a?channel=1"),
        ("http://camera/a.cgi?usr=me&pwd=x&size=2", "http://camera/a.cgi?usr=me&pwd=***&size=2"),
        ('rtspsrc user-pw="a b" ! appsink', "rtspsrc user-pw=*** ! appsink"),
    ],
)
def test_the_rest_of_an_address_stays(given, shown):
    assert hide_passwords(given) == shown


def test_names_that_are_not_utf_8(cli, bundle, tmp_path):
    video = write_video(tmp_path / "a.mp4", ["red"]).rename(tmp_path / "caf\udce9.mp4")
    flags = ("--source", video, "--bundle", bundle, "--json")
    assert labels(cli("stream", *flags, "--csv", tmp_path / "a.csv").records) == ["red"]
    cli("stream", *flags, "--video", video.with_suffix(".mkv")).refused("UTF-8")
    cli("stream", "--source", "/dev/caf\udce9").refused("UTF-8")


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_phone_video_is_upright(tmp_path, degrees):
    ffmpeg = [program("ffmpeg"), "-loglevel", "error"]
    scene = np.vstack([np.hstack([picture("red"), picture("blue")])] * 2)
    scene[48:] = COLOURS["green"]
    write_photo(tmp_path / "a.png", scene)
    run = functools.partial(subprocess.run, cwd=tmp_path, capture_output=True)
    run([*ffmpeg, "-i", "a.png", "plain.mp4"], check=True)
    copy = ("-i", "plain.mp4", "-c", "copy")
    if run([*ffmpeg, "-display_rotation", str(degrees), *copy, "phone.mp4"]).returncode:  # before FFmpeg 6
        run([*ffmpeg, *copy, "-metadata:s:v", f"rotate={degrees}", "phone.mp4"], check=True)
    run([*ffmpeg, "-i", "phone.mp4", "played.png"], check=True)
    played = cv2.imread(str(tmp_path / "played.png"))
    assert played.shape != scene.shape or cv2.absdiff(played, scene).mean() > 50
    with closing(Feeds([SourceSettings(str(tmp_path / "phone.mp4"))])) as feeds:
        assert cv2.absdiff(next_frame(feeds).picture, played).mean() < 8


def test_a_pipeline_on_an_opencv_without_gstreamer_names_the_fix(cli, monkeypatch):
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: False)
    pipeline = "nvarguscamerasrc ! " + "queue ! " * 50 + "appsink"
    cli("stream", "--source", pipeline).refused("without GStreamer", "apt install python3-opencv")


def test_a_pipeline_is_given_a_sink_and_may_be_grey(usb, monkeypatch):
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: True)
    usb.show = lambda number: picture("red", number)[..., 0]
    with closing(Feeds([SourceSettings("libcamerasrc ! queue")])) as feeds:
        assert next_frame(feeds).picture.shape == (48, 64, 3)
    pipeline, backend, _ = usb.opened_with[0]
    assert (pipeline.endswith("! appsink drop=true max-buffers=1"), backend) == (True, cv2.CAP_GSTREAMER)


def test_a_pi_camera_that_does_not_open_is_told_to_name_a_format(usb, monkeypatch):
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: True)
    usb.plugged = False
    assert "format=NV12" in next(open_source(SourceSettings("libcamerasrc ! queue")).frames()).cause


def test_each_source_has_its_region_in_pixels_or_shares(cli, bundle, tmp_path):
    photo = write_photo(tmp_path / "a.png", np.hstack([picture(each) for each in ("red", "green", "blue")]))
    flags = [("--source", photo, "--roi", roi) for roi in ("0,0,64,48", "none", "0.7, 0, 0.3, 1")]
    records = cli("stream", *itertools.chain(*flags), "--bundle", bundle, "--json").records
    assert {each["source"]: each["label"] for each in records} == {
        str(photo): "red",
        f"{photo} #2": "green",
        f"{photo} #3": "blue",
    }


def test_a_region_is_classified_whole(cli, bundle, tmp_path):
    scene = np.hstack([picture("red")] * 4 + [picture("blue")] + [picture("red")] * 4)
    photo = write_photo(tmp_path / "a.png", scene)
    with Classifier(bundle) as classifier:
        assert classifier.classify(scene).label == "blue"
    assert labels(
        cli("stream", "--source", photo, "--roi", "0,0,1,1", "--bundle", bundle, "--json").records
    ) == ["red"]


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        *((("--roi", bad), "X,Y,WIDTH,HEIGHT") for bad in ("1,2,3", "0,0,0,9", "0,0,nan,9", "0,0,inf,9")),
        (("--roi", "0.5,0,0.6,1"), "stay inside"),
        (("--roi", "10,0,60,40"), "a frame of 64x48"),
        (("--roi", "0,0,9,9", "--source", "0"), "one --roi for each"),
        (("--camera-size", "720p"), "1280x720"),
        (("--camera-format", "motion jpeg"), "MJPG"),
        (("--source-timeout", "nan"), "not a number"),
        (("--source", "0") * 64, "at most 64"),
    ],
)
def test_source_flags_that_are_wrong(cli, bundle, tmp_path, flags, phrase):
    photo = write_photo(tmp_path / "a.png", picture("red"))
    cli("stream", "--source", photo, "--bundle", bundle, *flags).refused(phrase)
