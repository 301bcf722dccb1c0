import os
import signal
import subprocess
import sys
import unicodedata
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from mote_edge import read_image
from mote_edge.capture import saving as saver
from mote_edge.runtime.data.folders import find_classes, find_photos
from mote_edge.runtime.data.resizing import Whole, resize, resize_and_crop
from mote_edge.runtime.data.sharpness import sharpness
from mote_edge.train.data.checking import check_photos
from tests.conftest import process, without
from tests.miniatures import contents, write_photo
from tests.scenes import blurred, scene, shot_again, shown, write_clip
from tests.servers import PATIENCE_S, HttpCamera, eventually


@pytest.fixture
def capture(cli, tmp_path):
    def run(source, *flags, name="cup"):
        if isinstance(source, list):
            source = write_clip(tmp_path / "clip.mp4", source)
        return cli("capture", name, "--source", source, "--out", tmp_path / "out", *flags)

    return run


@pytest.fixture
def cup(tmp_path):
    return tmp_path / "out" / "cup"


def kept(folder):
    return shown(map(read_image, find_photos(folder)), range(100))


def test_only_sharp_distinct_frames_are_kept(capture, cup):
    frames = [blurred(scene(9))] * 3 + [shot_again(scene(seed), n) for seed in (1, 2, 1, 3) for n in range(4)]
    result = capture(frames)
    assert (result.status, kept(cup)) == (0, [1, 2, 3])
    assert f"kept 3 new photos; {cup} now has 3\nleft out 3 blurred frames and " in result.out


def test_a_view_is_given_time_to_come_into_focus(capture, cup):
    soft = cv2.GaussianBlur(scene(1), (0, 0), 1)
    assert capture([soft] * 5 + [scene(1)] * 5).status == 0
    (photo,) = map(read_image, find_photos(cup))
    assert sharpness(photo) > sharpness(soft) + 0.05


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (("--count", 3), [0, 1, 2]),
        (("--seconds", 0.15), [0, 1, 2, 3, 4]),
        (("--delay", 0.95), [29]),
        (("--delay", 0.49, "--seconds", 0.1), [15, 16, 17]),
    ],
)
def test_a_file_is_timed_by_its_own_clock(capture, cup, flags, expected):
    assert (capture(list(map(scene, range(30))), *flags).status, kept(cup)) == (0, expected)


def test_an_interval_keeps_one_photo_of_each_stretch(capture, cup):
    capture(list(map(scene, range(30))), "--interval", 0.32)
    assert [seed // 10 for seed in kept(cup)] == [0, 1, 2]


def test_another_run_in_the_same_second_adds_only_what_is_new(capture, cup, monkeypatch):
    monkeypatch.setattr(saver.time, "strftime", lambda _: "capture-20260101-190000")
    capture([scene(1), scene(2)])
    before = contents(cup)
    assert "kept 1 new photo;" in capture([scene(2), scene(3)]).out
    assert (before.items() < contents(cup).items(), kept(cup)) == (True, [1, 2, 3])
    assert "kept 0 new photos;" in capture([scene(3)]).out


def test_a_region_is_saved_whole_and_a_run_is_one_take(capture, cup, tmp_path):
    for seed in (1, 2):
        write_photo(tmp_path / "frames" / f"{seed}.png", scene(seed))
    assert capture(tmp_path / "frames", "--roi", "10,20,150,50").status == 0
    (photos,) = check_photos(find_classes(cup.parent), cup.parent).values()
    assert (len(photos), len({photo.take for photo in photos})) == (2, 1)
    saved = read_image(photos[0].path.rename(cup / "renamed.jpg"))
    assert (type(saved), saved.shape) == (Whole, (50, 150, 3))
    region = resize(scene(1)[20:70, 10:160], 32)
    assert np.abs(resize_and_crop(saved, 32, 0.875).astype(int) - region).mean() < 4


def test_with_nothing_sharp_no_empty_class_is_left(capture, cup):
    capture([blurred(scene(1))]).refused("no frame was sharp", "--keep-blurred")
    capture([scene(1)], "--delay", 5).refused("before the first photo")
    assert not cup.parent.exists()
    assert (capture([blurred(scene(1))], "--keep-blurred").status, len(find_photos(cup))) == (0, 1)


@pytest.mark.parametrize(
    "name", ["", " ", "cup ", ".", "..", "../cup", "a/b", "a\\b", ".cup", "__MACOSX", "a\nb", "茶" * 86]
)
def test_a_name_that_would_not_come_back_as_a_class_is_refused(capture, tmp_path, name):
    capture([scene(1)], name=name).refused("name")
    assert list(contents(tmp_path)) == ["clip.mp4"]


@pytest.mark.parametrize("name", ["café, 茶", '=SUM(A1) a"b', "train"])
def test_other_names_come_back_as_they_were_typed(capture, cup, name):
    capture([scene(1)], name=unicodedata.normalize("NFD", name))
    assert [path.name for path in cup.parent.iterdir()] == list(find_classes(cup.parent)) == [name]


def test_a_full_disk_keeps_the_photos_so_far_and_no_half_one(capture, cup, monkeypatch):
    really_open = Path.open

    def open_on_a_small_disk(path, *arguments, **settings):
        if not path.name.endswith("0003.jpg"):
            return really_open(path, *arguments, **settings)
        path.touch()
        return really_open(Path("/dev/full"), "wb")

    monkeypatch.setattr(Path, "open", open_on_a_small_disk)
    capture(list(map(scene, range(5)))).refused("No space left", "so far are kept")
    assert kept(cup) == [0, 1]


def test_a_device_needs_no_torch_and_no_backend(tmp_path):
    clip, lacking = write_clip(tmp_path / "a.mp4", [scene(1)]), without("torch", "onnxruntime")
    assert process(*lacking, "capture", "cup", "--source", clip, cwd=tmp_path).status == 0
    assert kept(tmp_path / "mote-photos" / "cup") == [1]


def test_a_camera_that_gives_nothing_is_an_error_without_its_password(capture):
    with closing(HttpCamera(scene)) as camera:
        camera.plugged = False
        result = capture(camera.url.replace("//", "//user:secret%@"))
    result.refused("user:***@", "gives no frame", "# as %23")
    assert "secret" not in result.err


def test_a_camera_that_is_lost_does_not_stop_the_clock(capture, cup):
    with closing(HttpCamera(lambda number: None if find_photos(cup.parent.parent) else scene(1))) as camera:
        result = capture(camera.url, "--seconds", 2, "--delay", 0, "--source-timeout", 3)
    assert (result.status, kept(cup)) == (0, [1])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_shows_progress_until_it_is_stopped(cup, stop):
    terminal, its_end = os.openpty()
    os.set_blocking(terminal, False)
    with (
        closing(HttpCamera(lambda number: scene(number % 100))) as camera,
        os.fdopen(terminal, "rb", 0) as screen,
    ):
        flags = (
            "--source",
            camera.url,
            "--out",
            cup.parent,
            "--delay",
            "0",
            "--count",
            "99",
            "--seconds",
            PATIENCE_S,
        )
        with subprocess.Popen(
            [sys.executable, "-m", "mote_edge", "capture", "cup", *map(str, flags)],
            stdout=subprocess.PIPE,
            stderr=its_end,
            text=True,
        ) as running:
            os.close(its_end)
            seen = bytearray()
            eventually(lambda: seen.extend(screen.read(999) or b"") or b"2 kept of 99" in seen)
            running.send_signal(stop)
            out, _ = running.communicate(timeout=PATIENCE_S)
    assert (running.returncode, f"kept {len(kept(cup))} new photos" in out) == (0, True)
