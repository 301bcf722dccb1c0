"""A line's verdicts: at the PLC's gate, in the record, and in the other outputs."""

import json
from contextlib import closing

import cv2
import pytest
from jinja2 import Environment
from pymodbus.client import ModbusTcpClient

from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.stream.loop import StreamSettings
from tests.parts import STAIN, holds, plate, write_plates
from tests.servers import HttpCamera, eventually, free_port, get, post
from tests.test_home_assistant import entities

pytest_plugins = ["tests.stream_fixtures"]

ON_REQUEST = StreamSettings(trigger_only=True)
PLATES = plate("red", 100), plate("red", 100, STAIN), plate("blue", 100), plate("green", 100)
GOOD, BAD, BLUE, GREEN = PLATES


@pytest.fixture
def pipeline(inspecting_bundle):
    with closing(Pipeline(inspecting_bundle, Setup("onnxruntime", 1, inspect=True))) as pipeline:
        yield pipeline


@pytest.fixture
def camera():
    with closing(HttpCamera(lambda _: GOOD)) as camera:
        yield camera


def present(stream, camera, picture):
    """Show a picture, and wait until the stream's frame is more like it than like any other."""
    camera.show = lambda _: picture
    (board,) = stream.shared.boards.values()
    eventually(lambda: min(PLATES, key=lambda e: cv2.norm(e, board.frame.picture)) is picture)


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
