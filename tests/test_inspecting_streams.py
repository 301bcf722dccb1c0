"""A line's verdicts: at the PLC's gate, in the record, and in the other outputs."""

import json
import shutil
from contextlib import closing

import cv2
import pytest
from jinja2 import Environment
from pymodbus.client import ModbusTcpClient

from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.stream.loop import StreamSettings
from tests.conftest import must
from tests.discs import scene, write_belt
from tests.parts import STAIN, holds, plate, present, write_plates
from tests.servers import HttpCamera, eventually, free_port, get, post
from tests.sites import serving
from tests.taught import opened
from tests.test_home_assistant import entities

pytest_plugins = ["tests.stream_fixtures"]

ON_REQUEST = StreamSettings(trigger_only=True)
GOOD, BAD, BLUE, GREEN = plate("red", 100), plate("red", 100, STAIN), plate("blue", 100), plate("green", 100)


@pytest.fixture
def pipeline(inspecting_bundle):
    with closing(Pipeline(inspecting_bundle, Setup("onnxruntime", 1, inspect=True))) as pipeline:
        yield pipeline


@pytest.fixture
def camera():
    with closing(HttpCamera(lambda _: GOOD)) as camera:
        yield camera


def test_the_gate_opens_only_for_a_sound_part_of_the_expected_product(run, camera, pipeline):
    stream = run(camera.url, stream=ON_REQUEST, modbus=("127.0.0.1", port := free_port()))
    with closing(ModbusTcpClient("127.0.0.1", port=port, timeout=60)) as plc:

        def verdict():
            words = plc.read_input_registers(30, count=4).registers
            assert plc.read_discrete_inputs(1000).bits[0] == words[0]
            return words

        def check(picture):
            present(stream, camera, picture)
            plc.write_coil(0, False)
            plc.write_coil(0, True)
            eventually(lambda: not plc.read_discrete_inputs(0).bits[0])
            return verdict()

        def expect(class_id):
            plc.write_registers(38, list(divmod(class_id, 1 << 16)))

        assert verdict() == [0, 0, 0, 0]
        passed, _, score, threshold = check(BAD)
        assert (passed, score > threshold) == (0, True)
        assert check(GREEN)[:2] == [0, 5]
        assert check(GOOD)[:2] == [1, 1]
        expect(pipeline.named["blue"].id)
        assert verdict()[:2] == check(GOOD)[:2] == [0, 4]
        assert check(BLUE)[:2] == [1, 1]
        expect(12345)
        assert check(BLUE)[0] == 0
        expect(0xFFFF_FFFF)
        assert check(BLUE)[0] == 1
        assert plc.read_input_registers(38, count=6).registers == [0xFFFF, 0xFFFF, 0, 3, 0, 4]
        camera.plugged = False
        eventually(lambda: verdict()[:2] == [0, 7])


def test_the_outputs_and_the_record_count_each_part(run, camera, broker, listen):
    heard = listen(server := broker())
    stream = run(camera.url, stream=ON_REQUEST, mqtt=server.url, home_assistant=True)
    for picture, sound in ((GOOD, True), (BLUE, True), (GOOD, True), (BAD, False)):
        present(stream, camera, picture)
        assert post(f"{stream.page}trigger")[1]["inspection"]["pass"] is sound
    found = eventually(lambda: "Yield" in entities(heard) and entities(heard))

    def shown(name):
        messages = heard[found[name]["state_topic"].removeprefix("till/")]
        template = Environment().from_string(found[name]["value_template"])
        return messages and template.render(value_json=messages[-1])

    eventually(lambda: list(map(shown, ("Last part", "Yield", "Rejected parts"))) == ["ON", "75.0", "1"])
    assert 'mote_parts_total{label="red",verdict="pass",view=' in get(f"{stream.page}metrics")[1].decode()
    parts = json.loads(get(f"{stream.page}history/summary")[1])["parts"]
    assert (parts["yield"], sum(each["passed"] for each in parts["hours"])) == (0.75, 3)
    (reject,) = json.loads(get(f"{stream.page}history?outcome=rejected")[1])
    assert holds(reject["inspection"]["defects"][0]["box"])
    upload = cv2.imencode(".png", GOOD)[1].tobytes()
    assert post(f"{stream.page}classify", upload)[1]["inspection"]["pass"]
    assert post(f"{stream.page}classify?product=blue", upload)[1]["inspection"]["reason"] == "wrong_product"
    assert "inspection" not in post(f"{stream.page}classify?inspect=false", upload)[1]
    assert post(f"{stream.page}classify?product=none", upload)[0] == 400


def test_each_photo_of_a_folder_is_a_part(cli, inspecting_bundle, tmp_path):
    write_plates(tmp_path / "line", "red", 3, 100, STAIN)
    write_plates(tmp_path / "line", "red", 2, 100)
    flags = "--bundle", inspecting_bundle, "--json", "--events-only", "--csv", tmp_path / "parts.csv"
    events = cli("stream", "--source", tmp_path / "line", "--inspect", *flags).records
    assert [e["inspection"]["pass"] for e in events if e["event"] == "inspected"] == [True, True, False]
    assert "pass,reason,score,threshold" in (tmp_path / "parts.csv").read_text()


def test_each_thing_is_checked_and_a_counted_one_can_be_called_good(finding_bundle, boxed, tmp_path):
    folder = shutil.copytree(finding_bundle, tmp_path / "bundle")
    must("teach", boxed, "--inspect", "--bundle", folder)
    picture = cv2.circle(scene([("red", 50, 50), ("red", 140, 100)], 1), (142, 98), 4, (0, 255, 0), -1)
    with opened(folder) as device:
        device.set_sensitivity("red", 100)
        sound, stained = sorted(device.find(picture, inspect=True), key=lambda each: each.box[0])
    assert stained.inspection.score > sound.inspection.score
    assert holds(stained.inspection.defects[0].box, (142, 98))
    belt = "--source", write_belt(tmp_path / "belt.mp4"), "--find", "--inspect", "--line", "0.5,0,0.5,1"
    with (
        closing(HttpCamera(lambda _: scene([]), fps=5)) as camera,  # which outlasts the video
        serving(tmp_path, folder, *belt, "--source", camera.url) as site,
    ):
        items = eventually(lambda: len(found := site.stream.seen.of("item")) == 3 and found)
        assert [each["inspection"]["product"] for each in items] == ["red", "green", "blue"]
        assert get(f"{site.stream.page}events/{items[0]['id']}/heat")[1][:2] == b"\xff\xd8"
        posted = post(f"{site.stream.page}classify", cv2.imencode(".png", picture)[1].tobytes())[1]
        assert posted["inspection"]["score"] == stained.inspection.score
        site("/part", {"id": items[0]["id"], "defect": False})
        (state,) = site("/part", {"id": posted["id"], "defect": True})["products"]
        assert (state["find"], state["good"], state["defects"]) == (True, 6, 1)
        site("/part", {"id": "none", "defect": True}, 404)
        site("/sensitivity", {"label": "red", "sensitivity": 101}, 400)
