"""`stream --find`, and its totals through every output."""

import base64
import csv
import json
import shutil
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from jinja2 import Environment
from pymodbus.client import ModbusTcpClient

from mote_edge import install
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.integrations.video import open_video
from mote_edge.runtime.stream.counting import Counting
from mote_edge.runtime.stream.loop import StreamSettings
from tests.conftest import must
from tests.discs import CROWD, TAUGHT, labels_of, scene, write_belt
from tests.servers import eventually, free_port, get, post
from tests.streaming import running
from tests.test_home_assistant import entities

pytest_plugins = ["tests.stream_fixtures"]

ALL = ["blue", "blue", "green", "red", "red"]
CROWD_PNG = cv2.imencode(".png", scene(CROWD, 9))[1].tobytes()


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stream(cli, finding_bundle):
    def run(source, *flags):
        fixed = "--bundle", finding_bundle, "--backend", "onnxruntime", "--threads", 1, "--json", "--find"
        records = cli("stream", "--source", source, *fixed, *flags).records
        return ([each for each in records if each.get("event") == kind] for kind in (None, "item"))

    return run


def counts(page):
    return json.loads(get(f"{page}counts")[1])


def test_a_videos_things_are_tracked_drawn_and_counted_once(stream):
    video = write_belt(Path("belt.mp4"), 40)  # blue is still in view at its end
    frames, items = stream(video, "--video", "out.mp4", "--csv", "out.csv", "--item-pictures")
    assert [each["label"] for each in items] == list(TAUGHT)
    assert {each["track"]: each["label"] for each in frames[22]["objects"]} == {
        e["track"]: e["label"] for e in items
    }
    assert (frames[0]["state"], frames[0]["objects"], frames[6]["label"]) == ("empty", [], "red")
    assert 2 < items[0]["lasted"] < 3.2
    picture = cv2.imdecode(np.frombuffer(base64.b64decode(items[0]["picture"]), np.uint8), cv2.IMREAD_COLOR)
    assert picture[len(picture) // 2, picture.shape[1] // 2].argmax() == 2
    with Path("out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [json.loads(row["objects"]) for row in rows if not row["event"]] == [e["objects"] for e in frames]
    written = cv2.VideoCapture("out.mp4")
    drawn = [written.read()[1] for _ in range(23)][-1].astype(int)
    x0, _, x1, y1 = map(round, next(e["box"] for e in frames[22]["objects"] if e["label"] == "blue"))
    assert (drawn[y1 - 1, x0:x1, 1] - drawn[y1 - 1, x0:x1, 2]).mean() > 60  # its green outline
    assert not Path("mote-state").exists()


def test_a_line_in_a_region_counts_by_direction_in_the_frames_pixels(stream):
    frames, items = stream(
        write_belt(Path("b.mp4")), "--roi", "20,10,180,135", "--line", "0.5,0,0.5,1", "--except", "green"
    )
    assert [(each["label"], each["direction"]) for each in items] == [
        (name, "right") for name in ("red", None, "blue")
    ]
    assert frames[14]["objects"][0]["box"] == pytest.approx([87, 39, 109, 61], abs=5)


def test_a_stream_ends_with_its_totals(cli, finding_bundle):
    flags = "--bundle", finding_bundle, "--threads", 1, "--find", "--line", "0.3,0,0.3,1", "--except", "blue"
    said = cli("stream", "--source", write_belt(Path("belt.mp4"), 40), *flags).err
    assert "total: 2 (1 green, 1 red), and 1 unknown\n  right: 2 (1 green, 1 red)\n" in said


def test_a_still_scene_rests_only_after_what_left_has_counted(stream):
    Path("frames").mkdir()
    for number in range(90):
        cv2.imwrite(f"frames/{number}.png", scene([("red", 40 + 7 * min(number, 12), 60)]))
    frames, items = stream("frames", "--skip-still", "--line", "0.4,0,0.4,1")
    assert (len(items), frames[40].get("still"), frames[-1]["still"]) == (1, None, True)
    assert labels_of(frames[-1]["objects"]) == ["red"]


def test_each_photo_is_a_scene_of_its_own(stream, cli):
    Path("crowd.png").write_bytes(CROWD_PNG)
    (frame,), items = stream("crowd.png", "--record")
    assert labels_of(frame["objects"]) == labels_of(items) == ALL
    kept = cli("history", "--json", "--event", "item").records
    assert [(each["top"][0]["label"], len(each["top"]) > 1) for each in kept] == [
        (e["label"], True) for e in items
    ]
    cli("stream", "--source", "crowd.png", "--line", "0,0,1,1").refused("--line does nothing without --find")
    cli("stream", "--source", "crowd.png", "--find", "--line", "320,0,320,480").refused("shares of the frame")


def test_totals_outlive_a_drop_out_an_update_and_a_restart(start, camera, finding_bundle, backbone):
    device = shutil.copytree(finding_bundle, Path("mote-bundle"))
    must("export", "taught", "--out", "one.taught")
    must("train", "merge", "one.taught", "--backbone", backbone)
    must("export", "build", "--bundle", "next")
    flags = "--bundle", device, "--source", camera.url, "--find", "--watch", "--http", 0
    camera.show = lambda number: scene(CROWD[:2], number)
    running = start(*flags)

    def tracks():
        while len(objects := running.next(event=None)["objects"]) < 2:
            pass
        return {each["label"]: each["track"] for each in objects}

    before = tracks()
    camera.plugged = False
    running.next(event="source_lost")
    camera.plugged = True
    assert tracks() == before
    install("next", device)
    running.next(event="model_updated")
    assert tracks() == before
    camera.show = lambda number: scene([], number)
    eventually(lambda: counts(running.page)["total"] == 2)
    assert running.stop() == 0

    running = start(*flags)
    running.next(event=None)
    assert counts(running.page)["counts"] == {"green": 1, "red": 1}
    assert (
        'mote_items_total{direction="",label="red",view="camera"} 1.0'
        in get(f"{running.page}metrics")[1].decode()
    )
    assert post(f"{running.page}counts/reset")[1]["total"] == running.next(event="counts_reset")["total"] == 2
    assert counts(running.page)["total"] == 0


def test_totals_and_resets_reach_a_broker_home_assistant_and_a_plc(finding_bundle, camera, broker, listen):
    camera.show, server, port = (lambda number: scene(CROWD, number)), broker(), free_port()
    heard, settings = listen(server), StreamSettings(trigger_only=True, counting=Counting())
    outputs = {"mqtt": server.url, "home_assistant": True, "modbus": ("127.0.0.1", port)}
    with (
        closing(Pipeline(finding_bundle, Setup("onnxruntime", 1, find=True))) as pipeline,
        running(pipeline, camera.url, stream=settings, **outputs) as live,
        closing(ModbusTcpClient("127.0.0.1", port=port, timeout=60)) as plc,
    ):
        found = eventually(lambda: "Red count" in entities(heard) and entities(heard))

        def shown():
            templates = (found[name]["value_template"] for name in ("Total", "Red count", "Unknown items"))
            return [
                Environment().from_string(e).render(value_json=heard["totals/camera"][-1]) for e in templates
            ]

        button = found["Reset counts"]
        for reset in (
            lambda: heard.publish(button["command_topic"], button["payload_press"]),
            lambda: plc.write_register(26, 1),
        ):
            (answer,) = post(f"{live.page}trigger", {"timeout": 60})[1]["answers"]
            assert labels_of(answer["objects"]) == ALL
            eventually(lambda: shown() == ["5", "2", "0"])
            assert plc.read_input_registers(14, count=4).registers == [0, 5, 0, 0]
            reset()
            eventually(lambda: shown() == ["0", "0", "0"])
        post(f"{live.page}trigger", {"timeout": 60})
        plc.write_register(26, 1)  # as at every scan
        assert counts(live.page)["total"] == 5
        assert get(f"{live.page}events/{live.seen.of('item')[0]['id']}/picture")[1][:2] == b"\xff\xd8"


@pytest.mark.parametrize("find", [False, True])
def test_a_picture_that_is_sent_gets_boxes(finding_bundle, find):
    with (
        closing(Pipeline(finding_bundle, Setup("onnxruntime", 1, find=find))) as pipeline,
        running(pipeline) as live,
    ):
        assert ("objects" in post(f"{live.page}classify", CROWD_PNG)[1]) == find
        objects = post(f"{live.page}classify?objects=true", CROWD_PNG)[1]["objects"]
        assert labels_of(objects) == ALL
        assert post(f"{live.page}classify?objects=perhaps", CROWD_PNG)[0] == 400
        detected = post(f"{live.page}v1/vision/detection", CROWD_PNG)[1]["predictions"]
    boxes = [[each[edge] for edge in ("x_min", "y_min", "x_max", "y_max")] for each in detected]
    if find:
        assert np.allclose(boxes, [each["box"] for each in objects], atol=0.6)
    else:
        assert boxes in ([], [[0, 0, 200, 150]])


@pytest.mark.parametrize(("step", "warnings"), [(30, 0), (60, 1)])
def test_a_stream_says_once_that_it_is_too_slow_for_the_belt(cli, finding_bundle, step, warnings):
    writer = open_video(Path("belt.mp4"), 5, scene([]))
    for frame in range(1000 // step):
        things = [(TAUGHT[at % 3], step * frame - 20 - 47 * at, 30 + 37 * at % 90) for at in range(15)]
        writer.write(scene(things, frame))
    writer.release()
    flags = "--bundle", finding_bundle, "--backend", "onnxruntime", "--threads", 1, "--json", "--events-only"
    records = cli("stream", "--source", "belt.mp4", "--find", "--line", "0.5,0,0.5,1", *flags).records
    assert ["Slow the belt" in e["cause"] for e in records if e["event"] == "too_slow"] == [True] * warnings
    assert warnings or [e["direction"] for e in records if e["event"] == "item"] == ["right"] * 15
