"""Files and pipes: what they hold, and that none can stall or end a stream."""

import csv
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from mote_edge import MoteError, read_image
from mote_edge.runtime.integrations.lines import Csv, Lines
from mote_edge.runtime.integrations.unknown import UnknownFrames
from mote_edge.runtime.integrations.video import AnnotatedVideo
from mote_edge.runtime.stream import relay as relaying
from mote_edge.runtime.stream.relay import Relay
from mote_edge.runtime.stream.sources.region import Box
from tests.miniatures import contents, picture, write_photo, write_video
from tests.scenes import blurred, scene, shot_again
from tests.servers import HttpCamera, eventually
from tests.streaming import labelled, showing

pytest_plugins = ["tests.stream_fixtures"]


def frames_of(video):
    capture, frames = cv2.VideoCapture(str(video)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_files_hold_what_standard_output_does_and_a_second_run_adds_to_them(cli, bundle, tmp_path):
    video, out = write_video(tmp_path / "a.mp4", ["red"] * 5), tmp_path / "new folder"
    flags = (
        "--source",
        video,
        "--bundle",
        bundle,
        "--json",
        "--csv",
        out / "a.csv",
        "--jsonl",
        out / "a.jsonl",
    )
    records = cli("stream", *flags).records + cli("stream", *flags, "--events-only").records
    assert list(map(json.loads, (out / "a.jsonl").read_text().splitlines())) == records
    assert [
        (row["event"], row["frame"], row["label"], float(row["time"])) for row in rows_of(out / "a.csv")
    ] == [(each.get("event", ""), str(each["frame"]), "red", each["time"]) for each in records]
    assert len(records) == 7


def test_names_stay_text_in_csv_and_its_header_returns_after_rotation(tmp_path):
    names = ["=SUM(A1)", "@x", "+1", "-1", 'a"b', "a,b", "<b>x</b>", "Äpfel 梨"]
    with closing(Csv(tmp_path / "a.csv", events_only=False, live=False)) as output:
        output.write(labelled("rotated away"))
        os.truncate(tmp_path / "a.csv", 0)
        for name in names:
            output.write(labelled(name))
    assert [row["label"] for row in rows_of(tmp_path / "a.csv")] == [
        f"'{name}" for name in names[:4]
    ] + names[4:]


@pytest.mark.parametrize("take", ["moved", "replaced", "deleted with its folder"])
def test_a_file_that_is_taken_away_is_begun_again(tmp_path, take):
    path = tmp_path / "logs" / "a.csv"
    with closing(Csv(path, events_only=False, live=False)) as output:
        output.write(labelled("red"))
        old = path.rename(tmp_path / "old.csv")
        if take == "replaced":
            path.touch()
        elif take != "moved":
            path.parent.rmdir()
        output.write(labelled("blue"))
        assert output.poll() is None
    rows = (csv.DictReader(file.read_text().splitlines()) for file in (old, path))
    assert [[row["label"] for row in each] for each in rows] == [["red"], ["blue"]]


def test_a_csv_file_with_fewer_columns_is_refused_and_kept(tmp_path):
    (tmp_path / "a.csv").write_text(earlier := "time,event,source,frame\n1,,0,0\n")
    with pytest.raises(MoteError, match="another file"):
        Csv(tmp_path / "a.csv", events_only=False, live=False)
    assert (tmp_path / "a.csv").read_text() == earlier


def test_an_output_never_spoils_a_users_file(cli, bundle, tmp_path):
    video = write_video(tmp_path / "a.mp4", ["red"])
    (tmp_path / "prices.csv").write_text("name,price\n")
    before, flags = contents(tmp_path), ("stream", "--source", video, "--bundle", bundle)
    cli(*flags, "--video", video).refused("already a source")
    cli(*flags, "--csv", tmp_path / "x", "--jsonl", tmp_path / "x").refused("already a source or an output")
    cli(*flags, "--csv", tmp_path / "prices.csv").refused("other columns")
    cli(*flags, "--video", tmp_path / "prices.csv").refused(".mp4")
    cli(*flags, "--save-unknown", video).refused("a.mp4")
    assert contents(tmp_path) == before


def test_each_source_gets_a_video_with_its_region_drawn(cli, bundle, tmp_path):
    video = write_video(tmp_path / "a.mp4", ["red"] * 7)
    for name, size in (("1", (320, 240)), ("2", (100, 300))):
        write_photo(tmp_path / "photos" / f"{name}.png", cv2.resize(picture("red"), size))
    flags = ("--source", video, "--roi", "none", "--source", tmp_path / "photos", "--roi", "0.5,0.5,0.5,0.5")
    assert cli("stream", *flags, "--bundle", bundle, "--video", tmp_path / "12:30.mkv").status == 0
    assert len(frames_of(tmp_path / "12:30-1.mkv")) == 7
    first, _ = frames_of(tmp_path / "12:30-2.mkv")
    green = first[..., 1] > 130
    assert (green[130:230, 160].all(), green[:36].any(), green[40:110].any()) == (True, True, False)


@pytest.mark.parametrize("step", [0.25, 2])
def test_a_live_video_plays_in_real_time_and_keeps_the_last_runs(tmp_path, step):
    (tmp_path / "a.mp4").write_text("yesterday")
    with closing(AnnotatedVideo(tmp_path / "a.mp4", "camera", live=True)) as video:
        for index in np.arange(0, 20.1, step):  # two seconds, at 40 or 5 frames a second
            video.write(labelled(index=index + 1000, fps=None))
            eventually(lambda: not video._relay._waiting)
    assert len(eventually(lambda: frames_of(tmp_path / "a.2.mp4"))) in (30, 31)
    assert (tmp_path / "a.mp4").read_text() == "yesterday"


def test_a_stalled_output_keeps_events_before_frames_and_both_within_a_bound(monkeypatch):
    monkeypatch.setattr(relaying, "CALM_S", 0)
    entered, go_on, got = threading.Event(), threading.Event(), []
    with closing(Relay(lambda item: (entered.set(), go_on.wait(), got.append(item)), room=3)) as relay:
        relay.put("first")
        assert (entered.wait(60), relay.poll()) == (True, None)
        for number in range(1000):
            relay.put(number)
            relay.put(f"event {number}", important=True)
        assert "does not keep up" in relay.poll()
        go_on.set()
        eventually(lambda: relay.poll() is None and len(got) == 7)
    assert got == ["first", *(f"event {number}" for number in range(994, 1000))]


@pytest.mark.parametrize("stop", [signal.SIGTERM, "closed pipe"])
def test_a_reader_that_stalls_holds_up_neither_a_camera_nor_the_end(bundle, tmp_path, stop):
    with closing(HttpCamera(showing("red"), fps=1000)) as camera:
        flags = ["--source", camera.url, "--bundle", bundle, "--json", "--threads", "1"]
        command = [sys.executable, "-m", "mote_edge", "stream", *flags, "--jsonl", tmp_path / "a"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, pipesize=4096
        ) as child:
            try:
                eventually(lambda: (tmp_path / "a").exists() and (tmp_path / "a").stat().st_size > 40_000)
                child.stdout.close() if stop == "closed pipe" else child.send_signal(stop)
                assert (child.wait(60), b"Traceback" in child.stderr.read()) == (0, False)
            finally:
                child.kill()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_every_file_whole(start, camera, tmp_path, stop):
    stream = start("--source", camera.url, "--video", tmp_path / "a.mp4", "--csv", tmp_path / "a.csv")
    stream.next(event="label_changed")
    assert stream.stop(stop) == 0
    assert frames_of(tmp_path / "a.mp4")
    assert abs(len(rows_of(tmp_path / "a.csv")) - len(stream.records)) <= 1


def test_a_full_disk_is_reported_once_and_survived(cli, bundle, tmp_path, monkeypatch):
    video = write_video(tmp_path / "a.mp4", ["red"] * 9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    outputs = ("--csv", "/dev/full", "--video", tmp_path / "b.mp4")
    result = cli("stream", "--source", video, "--bundle", bundle, "--json", *outputs)
    assert sum("event" not in each for each in result.records) == 9
    assert [
        (each["output"], each["cause"]) for each in result.records if each.get("event") == "output_failed"
    ] == [
        ("/dev/full", "No space left on device"),
        (str(tmp_path / "b.mp4"), "No space left on device"),
    ]
    assert result.err.count("warning: output failed") == 2


def test_a_full_disk_under_standard_output_does_not_end_the_other_outputs(bundle, tmp_path):
    video = write_video(tmp_path / "a.mp4", ["red"] * 9)
    flags = ["--source", video, "--bundle", bundle, "--json", "--csv", tmp_path / "a.csv"]
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(
            [sys.executable, "-m", "mote_edge", "stream", *flags], stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, b"standard output: No space" in done.stderr) == (0, True)
    assert sum(not row["event"] for row in rows_of(tmp_path / "a.csv")) == 9


@contextmanager
def files_no_larger_than(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_lines_are_whole_after_a_full_disk_or_a_power_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(relaying, "CALM_S", 0)
    (tmp_path / "a").write_text('{"cut')
    with closing(Lines(tmp_path / "a", events_only=False, live=False)) as output:
        with files_no_larger_than(20):
            for index in range(50):
                output.write(labelled(index=index))
        assert output.poll() == "File too large"
        output.write(labelled(index=50))
        assert output.poll() is None
    cut, *lines = (tmp_path / "a").read_text().splitlines()
    assert (cut, [json.loads(line)["frame"] for line in lines]) == ('{"cut', [0, 50])


def save(folder, images, quota=10**9, first=0, state="unknown", **settings):
    with closing(UnknownFrames(folder, quota, live=False)) as output:
        for index, image in enumerate(images, first):
            output.write(labelled(state, image, index, **settings))
        return output.poll()


def test_unknown_frames_are_kept_once_each_even_across_a_restart(tmp_path):
    save(tmp_path, [scene(9)], state="red")
    save(tmp_path, [scene(9)], state="empty")
    save(tmp_path, [scene(0), shot_again(scene(0)), blurred(scene(3)), scene(1), scene(0)])
    save(tmp_path, [scene(1), scene(2)], first=10)
    kept = [read_image(path) for path in sorted(tmp_path.iterdir())]
    assert [cv2.absdiff(image, scene(seed)).mean() < 8 for seed, image in enumerate(kept)] == [True] * 3


def test_an_unknown_item_that_comes_to_rest_is_kept_though_the_gate_skips_it(tmp_path):
    with closing(UnknownFrames(tmp_path, 10**9, live=False)) as output:
        output.write(labelled("unknown", blurred(scene(0)), 0, fps=None))
        output.write(labelled("unknown", scene(0), 1, fps=None))  # too soon to be looked at
        output.write(replace(labelled("unknown", scene(0), 5, fps=None), still=True))
    (path,) = tmp_path.iterdir()
    assert cv2.absdiff(read_image(path), scene(0)).mean() < 8


def test_an_unknown_frame_is_cut_to_its_region(tmp_path):
    save(tmp_path, [scene(0)], roi=Box(10, 20, 130, 60))
    (path,) = tmp_path.iterdir()
    assert path.name.endswith(".roi.jpg")
    assert cv2.absdiff(read_image(path), scene(0)[20:60, 10:130]).mean() < 8


def test_the_quota_takes_the_oldest_and_nothing_of_the_users(tmp_path):
    save(tmp_path, map(scene, range(2)))
    oldest, sorted_away = sorted(tmp_path.iterdir())
    quota = 4 * oldest.stat().st_size
    (tmp_path / "kiwi").mkdir()
    mine = [
        sorted_away.rename(tmp_path / "kiwi" / sorted_away.name),
        write_photo(tmp_path / "a.jpg", scene(0)),
        write_photo(oldest.with_suffix(".kiwi.jpg"), scene(0)),
    ]
    assert save(tmp_path, map(scene, range(2, 14)), quota, first=2) is None
    kept = sorted(tmp_path.glob("unknown-*Z.jpg"))
    assert quota / 3 < sum(path.stat().st_size for path in kept) <= quota
    assert cv2.absdiff(read_image(kept[-1]), scene(13)).mean() < 8
    assert [path.exists() for path in (oldest, *mine)] == [False, True, True, True]
    assert "larger than --save-quota" in save(tmp_path, [scene(20)], quota=100)


def test_a_full_disk_leaves_no_half_photo(tmp_path):
    with files_no_larger_than(100):
        trouble = save(tmp_path, [scene(0)])
    assert (trouble, contents(tmp_path)) == ("File too large", {})


def test_a_window_without_a_screen_names_the_alternative(cli, bundle, tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    video = write_video(tmp_path / "a.mp4", ["red"])
    cli("stream", "--source", video, "--bundle", bundle, "--window").refused("no screen", "--http")


def test_a_window_shows_frames_until_q_is_pressed(cli, bundle, camera, monkeypatch):
    """With a stand-in for the screen, as the OpenCV of the `cpu` extra is headless."""
    shown, closed = [], []
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(returncode=0))
    screen = {
        "namedWindow": lambda *_: None,
        "imshow": lambda title, image: shown.append((title, image.shape)),
        "getWindowProperty": lambda *_: 1,
        "waitKey": lambda _: ord("q") if len(shown) == 3 else -1,
        "destroyAllWindows": lambda: closed.append(True),
    }
    for name, stand_in in screen.items():
        monkeypatch.setattr(cv2, name, stand_in)
    result = cli("stream", "--source", camera.url, "--bundle", bundle, "--window", "--max-frames", 2000)
    assert (result.status, shown, closed) == (0, [(camera.url, (48, 64, 3))] * 3, [True])
