import json
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from unittest.mock import ANY

import cv2
import numpy as np
import pytest

from mote_edge import Classifier, MoteError
from mote_edge.runtime.device.pipeline import Pipeline
from tests.conftest import ROOT, process
from tests.miniatures import COLOURS, picture, random_pixels, write_classes, write_photo, write_video

ANSWER = ["label", "state", "class_id", "confidence", "task", "top", "experts"]


def test_every_route_gives_the_same_answer(cli, bundle, tmp_path):
    image = picture("red") // 2 + picture("yellow", 1) // 2
    path = write_photo(tmp_path / "a.png", image)
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, (64, 48))
    writer.write(image)
    writer.release()
    with Classifier(bundle) as classifier:
        expected = classifier.classify(image)
        assert classifier.classify(path) == classifier.classify(str(path)) == expected
        assert classifier.classify(image[..., ::-1], rgb=True) == expected
        assert classifier.classify(cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)) == expected
        assert classifier.classify(image[..., 0]) == classifier.classify(image[..., [0, 0, 0]])
    for command in (
        ("classify", path),
        ("stream", "--source", tmp_path / "a.avi"),
        ("stream", "--source", tmp_path),
    ):
        (record,) = cli(*command, "--bundle", bundle, "--json").records
        assert [each["confidence"] for each in record["top"]] == [each.confidence for each in expected.top]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_an_image_gives_the_same_alone_and_in_a_batch(bundles, precision):
    with closing(Pipeline(bundles("full", precision))) as pipeline:
        pixels = random_pixels(3)
        np.testing.assert_array_equal(
            pipeline.runner.run(pixels)["experts"][1], pipeline.runner.run(pixels[1:2])["experts"][0]
        )


@pytest.mark.parametrize(
    "image", [None, np.zeros((8, 8, 3)), np.zeros((0, 8, 3), np.uint8), np.zeros((3, 8, 8), np.uint8)]
)
def test_arrays_that_are_no_picture(bundle, image):
    with Classifier(bundle) as classifier, pytest.raises(MoteError, match="uint8 array of"):
        classifier.classify(image)


def test_a_closed_classifier_says_so(bundle):
    with Classifier(bundle) as classifier:
        assert sorted(classifier.labels) == sorted(COLOURS)
    with pytest.raises(MoteError, match="closed"):
        classifier.classify(picture("red"))


def test_stream_records(cli, bundle, tmp_path):
    video = write_video(tmp_path / "12:30.mp4", ["red", "blue", "green", "pink"])
    records = cli("stream", "--source", video, "--bundle", bundle, "--json", "--max-frames", 3).records
    assert [(each["frame"], each["label"]) for each in records] == [(0, "red"), (1, "blue"), (2, "green")]
    first = records[0]
    assert list(first) == ["frame", "source", "time", "bundle", "position", *ANSWER]
    assert (first["source"], first["state"], len(first["top"])) == (str(video), "known", 5)
    assert first["top"][0] == {"label": "red", "confidence": first["confidence"]}
    assert 0.5 < first["confidence"] <= 1


def test_a_video_that_is_cut_short_is_reported(cli, bundle, tmp_path):
    video = write_video(tmp_path / "a.avi", list(COLOURS) * 5)
    assert "cut short" not in cli("stream", "--source", video, "--bundle", bundle).err
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert "of about 30 frames" in cli("stream", "--source", video, "--bundle", bundle).err


def test_a_terminal_gets_one_live_line(cli, bundle, tmp_path, monkeypatch):
    video = write_video(tmp_path / "a.mp4", ["red", "blue"])
    assert len(cli("stream", "--source", video, "--bundle", bundle).out.split("\n")) == 3
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = cli("stream", "--source", video, "--bundle", bundle).out
    assert (out.count("\r"), out.count("\n"), "blue" in out.split("\r")[-1]) == (2, 1, True)


def test_sources_that_will_not_open(bundle, tmp_path):
    (tmp_path / "text.mp4").write_text("no")
    (tmp_path / "empty").mkdir()
    for source, phrase in [
        (tmp_path / "none.mp4", "no such file"),
        (tmp_path / "text.mp4", "not a video"),
        (ROOT / "CMakeLists.txt", "not a video"),
        ("videotestsrc ! appsink", "GStreamer"),
        (tmp_path / "empty", "no photos"),
        ("63", "cannot open camera 63"),
        ("rstp://user:secret@127.0.0.1:1/x", "not a kind of stream"),
    ]:
        result = process(
            "-m", "mote_edge", "stream", "--source", source, "--bundle", bundle, "--backend", "onnxruntime"
        )
        result.refused(phrase)
        assert (len(result.err.splitlines()), "secret" in result.err) == (1, False)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, "closed pipe"])
def test_a_stream_stops_cleanly(bundle, tmp_path, stop):
    video = write_video(tmp_path / "a.mp4", ["red"] * 600)  # more output than a pipe holds
    command = [sys.executable, "-m", "mote_edge", "stream", "--source", video, "--bundle", bundle, "--json"]
    with subprocess.Popen(
        [*command, "--backend", "onnxruntime"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        assert json.loads(child.stdout.readline())["label"] == "red"
        if stop == "closed pipe":
            child.stdout.close()
        else:
            child.send_signal(stop)
            assert len(child.stdout.readlines()) < 599
        assert (child.wait(60), child.stderr.read()) == (0, b"")


def test_classify_keeps_the_order_and_skips_the_unreadable(cli, bundle, tmp_path):
    blue, red = (write_photo(tmp_path / f"{colour}.png", picture(colour)) for colour in ("blue", "red"))
    result = cli("classify", red, tmp_path / "gone.jpg", blue, "--bundle", bundle, "--json")
    assert [(each["file"], each["label"]) for each in result.records] == [
        (str(red), "red"),
        (str(blue), "blue"),
    ]
    assert list(result.records[0]) == ["file", *ANSWER]
    assert "gone.jpg" in result.err
    assert "skipped 1 " in result.err
    cli("classify", tmp_path / "gone.jpg", "--bundle", bundle).refused("no readable photo")


def test_eval_matches_classes_by_name(cli, bundle, tmp_path):
    with Classifier(bundle) as classifier:
        first, neighbour, stranger = classifier.labels[:3]
    photos = write_classes(tmp_path / "photos", [first], photos=2)
    for colour in (neighbour, stranger):
        write_photo(photos / first / f"{colour}.png", picture(colour))
    (photos / first / "bad.png").write_text("no")
    write_photo(photos / "zebra" / "a.png", picture("red"))
    assert cli("eval", photos, "--bundle", bundle, "--json").records == [
        {
            "images": 4,
            "accuracy": 0.5,
            "task_accuracy": 0.75,
            "threshold": 0.3,
            "unknown_rate": 0,
            "answered_accuracy": 0.5,
            "ece": pytest.approx(1 / 3, abs=0.05),
            "per_class": {first: {"images": 4, "accuracy": 0.5}},
            "not_learned": ["zebra"],
            "out_of_range": [],
            "skipped": 1,
            "untaught_images": 1,
            "untaught_rejected": 0,
            "untaught_auroc": ANY,
        }
    ]
    assert "50.00%" in cli("eval", photos, "--bundle", bundle).out
    shutil.rmtree(photos / first)
    cli("eval", photos, "--bundle", bundle).refused("none of the classes")


def test_the_example_runs(bundle, tmp_path):
    video = write_video(tmp_path / "a.mp4", ["red", "red", "blue"])
    out = process(ROOT / "examples" / "camera_loop.py", bundle, video).out
    assert [line.split()[0] for line in out.splitlines()] == ["red", "blue"]
