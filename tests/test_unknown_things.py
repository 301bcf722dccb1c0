"""The threshold, corrections and None of mine act on each thing that is found, and an unknown one shows."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from pymodbus.client import ModbusTcpClient

from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.listing import example_states
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.device.teacher import move
from mote_edge.runtime.heads.label.confidence import THRESHOLD
from mote_edge.runtime.stream.counting import Counting
from mote_edge.runtime.stream.loop import StreamSettings
from tests import miniatures
from tests.conftest import must
from tests.discs import CROWD, alone, labels_of, scene, write_yolo
from tests.servers import eventually, free_port, get, post
from tests.streaming import running
from tests.taught import opened, states

pytest_plugins = ["tests.stream_fixtures"]

FLAGS = ("--backend", "onnxruntime", "--threads", 1)
PAIR = [("green", 50, 70), ("rust", 150, 80)]


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(miniatures.COLOURS, "white", (220, 220, 220))  # like no class, yet clearly a thing


@pytest.fixture
def device(finding_bundle, monkeypatch):
    """It knows red, green and blue, and takes rust for red."""
    monkeypatch.setitem(miniatures.COLOURS, "rust", (30, 125, 205))
    folder = shutil.copytree(finding_bundle, Path("mote-bundle"))
    assert named(PAIR) == ["green", "red"]
    return folder


def found(things, **settings):
    with opened("mote-bundle", **settings) as classifier:
        return sorted(classifier.find(scene(things, 9)), key=lambda each: each.box)


def named(things):
    return [each.label for each in found(things)]


def photo_of(colour, name="photo.png", seed=1):
    cv2.imwrite(name, scene([(colour, 100, 70)], seed))
    return name


def test_the_default_threshold_is_a_frames(device):
    things = [("green", 50, 70), ("white", 150, 80)]
    green, stranger = found(things)
    assert (green.label, stranger.state) == ("green", "unknown")
    assert stranger.confidence < THRESHOLD < green.confidence
    assert found(things, threshold=0)[1].state == "known"


@pytest.mark.parametrize("given", ["photos", "boxes"])
def test_none_of_mine_makes_a_look_alike_unknown_and_can_be_taken_back(cli, device, given):
    before = found(PAIR)
    if given == "boxes":  # the box that is named as a class stays out of it
        files = [write_yolo(Path("others"), [[*things, ("green", 15, 15)] for things in alone("rust")])]
    else:
        files = [photo_of("rust", f"{seed}.png", seed) for seed in range(2)]
    said = cli("teach", "--other", *files, *FLAGS)
    assert "of other things" in said.out
    assert ("guessed the box" in said.err) == (given == "photos")
    assert named(PAIR) == ["green", None]
    assert labels_of(found(CROWD)) == sorted(name for name, *_ in CROWD)
    must("forget", "--other")
    assert found(PAIR) == before


def test_boxes_that_are_all_of_classes_are_not_none_of_mine(cli, device, boxed):
    cli("teach", "--other", boxed, *FLAGS).refused("every box is named as one of the classes")


@pytest.mark.parametrize("given", ["photo", "box"])
def test_one_correction_decides_for_its_like_and_spares_the_rest(device, given):
    if given == "box":
        folder = write_yolo(Path("one"), [[("rust", 100, 70)]])
        (folder / "classes.txt").write_text("\n".join(miniatures.COLOURS).replace("rust", "blue"))
    must("teach", "--class", "blue", folder if given == "box" else photo_of("rust"), *FLAGS)
    assert named(PAIR) == ["green", "blue"]
    assert labels_of(found(CROWD)) == sorted(name for name, *_ in CROWD)
    must("teach", "--other", photo_of("rust", "later.png", 2), *FLAGS)
    assert named(PAIR) == ["green", None]


def test_a_correction_takes_the_found_box_where_the_guess_is_only_a_part(device, monkeypatch):
    def corner(pictures, *_):
        return np.array([[90.0, 60, 95, 65]] * len(pictures))

    monkeypatch.setattr("mote_edge.runtime.heads.find.learning.guess_boxes", corner)
    must("teach", "--class", "blue", photo_of("rust"), *FLAGS)
    assert named(PAIR) == ["green", "blue"]


def test_only_feedback_reaches_finding_unasked(device):
    before = found(PAIR)
    must("teach", "--class", "blue", *(photo_of("rust", f"{n}.png", n) for n in range(5)), *FLAGS)
    must("teach", "--other", "--no-find", photo_of("rust", seed=7), *FLAGS)
    assert found(PAIR) == before
    must("teach", "--other", photo_of("cyan"), *FLAGS)
    with Device(device) as opened_device:
        ids = [int(each["id"]) for each in example_states(opened_device, opened_device.catalogue.others.name)]
        move(opened_device, ids, "new")
    assert not states(device)["new"].find


def test_a_box_is_marked_as_none_of_mine_over_http(start, camera, device):
    camera.show = lambda number: scene(PAIR, number)
    stream = start("--bundle", device, "--source", camera.url, "--http", 0, "--teach", "--find")
    page = stream.page
    stream.next(event="label_changed", state="known")
    secret = {"Authorization": f"Bearer {(device / '.taught' / 'secret').read_text().strip()}"}
    body = {"picture": post(f"{page}teach/frame", **secret)[1]["picture"], "boxes": [[139, 69, 161, 91]]}
    assert post(f"{page}teach/boxes", {**body, "other": True, "label": "x"}, **secret)[0] == 400
    reply = post(f"{page}teach/boxes", {**body, "other": True}, **secret)[1]
    assert (reply["label"], reply["things"]) == (None, 1)
    stream.next(event="label_changed", state="unknown")
    assert labels_of(stream.next(event=None)["objects"]) == ["?", "green"]


def test_an_unknown_thing_beside_a_known_one_shows_everywhere(cli, finding_bundle, camera):
    things, port = [("green", 100, 75), ("white", 30, 30)], free_port()
    camera.show, settings = (lambda number: scene(things, number)), StreamSettings(counting=Counting())
    with (
        closing(Pipeline(finding_bundle, Setup("onnxruntime", 1, find=True))) as pipeline,
        running(pipeline, camera.url, stream=settings, modbus=("127.0.0.1", port)) as live,
        closing(ModbusTcpClient("127.0.0.1", port=port, timeout=60)) as plc,
    ):

        def both_named():
            answer = post(f"{live.page}trigger", {"timeout": 60})[1]["answers"][0]
            return labels_of(answer["objects"]) == ["?", "green"] and answer

        answer = eventually(both_named)
        assert (answer["state"], answer["label"], answer["top"][0]["label"]) == ("unknown", None, "green")
        eventually(lambda: json.loads(get(f"{live.page}current")[1])["state"] == "unknown")
        eventually(lambda: live.seen.of("label_changed")[-1]["state"] == "unknown")
        assert plc.read_input_registers(10, count=1).registers == [2]


def test_so_it_does_in_a_photo_whose_centre_is_known(cli, finding_bundle):
    picture = scene([("green", 100, 75)], radius=55)
    picture[:40, :40] = scene([("cyan", 20, 20)])[:40, :40]
    cv2.imwrite("both.png", picture)
    (plain,), (record,) = (
        cli(
            "classify", "both.png", "--bundle", finding_bundle, "--json", "--except", "red,blue", *more
        ).records
        for more in ((), ["--find"])
    )
    assert (plain["state"], record["state"], record["label"]) == ("known", "unknown", None)
