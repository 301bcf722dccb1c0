"""Asking about the live camera, over HTTP and Modbus."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from ipaddress import ip_network

import numpy as np
import pytest
from pymodbus.client import ModbusTcpClient

from mote_edge.runtime.data.images import decode_image
from mote_edge.runtime.stream import triggers
from mote_edge.runtime.stream.loop import StreamSettings
from mote_edge.runtime.stream.record import record
from mote_edge.runtime.stream.sources.region import Regions, Roi
from tests.miniatures import COLOURS, picture, write_video
from tests.servers import eventually, free_port, get, post

pytest_plugins = ["tests.stream_fixtures"]

ON_REQUEST = StreamSettings(trigger_only=True)
LANES = Regions((Roi(0, 0, 0.5, 1, "left"), Roi(0.5, 0, 0.5, 1, "right")))


def side_by_side(number):
    return np.hstack([picture("red", number), picture("blue", number)])


@pytest.fixture
def stall(pipeline, monkeypatch):
    """Gives an event: the engine hangs while it is clear."""
    going, engine = threading.Event(), pipeline.runner.run
    going.set()
    monkeypatch.setattr(pipeline.runner, "run", lambda pixels: going.wait(60) and engine(pixels))
    return going


@pytest.mark.parametrize("settings", [ON_REQUEST, StreamSettings(still_levels=255)])
def test_each_caller_gets_its_own_answer_from_a_later_frame(run, camera, settings):
    stream = run(camera.url, stream=settings)

    def ask(number):
        asked = time.time()
        status, reply = post(f"{stream.page}trigger", {"request": number})
        (answer,) = reply["answers"]
        assert (status, reply["request"], answer["request"], reply["label"]) == (200, number, number, "red")
        assert answer["time"] >= asked
        assert not next(each for each in stream.seen.frames if each.frame.index == answer["frame"]).still
        return answer["id"]

    with ThreadPoolExecutor(8) as callers:
        assert len(set(callers.map(ask, range(64)))) == 64
    eventually(lambda: len(stream.seen.of("trigger_answered")) == 64)
    assert [each["sequence"] for each in stream.seen.events] == list(range(1, len(stream.seen.events) + 1))


def test_the_model_rests_between_triggers_and_each_item_counts(run, camera):
    stream = run(camera.url, stream=ON_REQUEST)
    (board,) = stream.shared.boards.values()
    eventually(lambda: board.frame.index > 3)
    assert (stream.seen.frames, get(f"{stream.page}healthz")[0]) == ([], 200)
    post(f"{stream.page}trigger")
    asked = time.time()
    reply = post(f"{stream.page}trigger?request=a&delay=0.2")[1]
    assert (reply["request"], reply["answers"][0]["time"] >= asked + 0.2) == ("a", True)
    current = json.loads(get(f"{stream.page}current")[1])
    assert (len(stream.seen.frames), current["label"], current["counts"]) == (2, "red", {"red": 2})


def test_a_trigger_says_why_it_has_no_answer(run, camera, stall, monkeypatch):
    stream = run(camera.url, stream=ON_REQUEST)

    def reason(**fields):
        status, reply = post(f"{stream.page}trigger", {"request": "a", "timeout": 0.2, **fields})
        assert reply["request"] == "a"
        return status, reply["reason"]

    patient = stream.shared.triggers.ask({"delay": 60})
    stall.clear()
    assert reason() == (504, "timeout")
    stall.set()
    camera.plugged = False
    eventually(lambda: stream.seen.of("source_lost"))
    assert reason() == (503, "source_lost")
    monkeypatch.setattr(triggers, "MOST_WAITING", 1)
    assert reason() == (429, "busy")
    failed = eventually(lambda: stream.seen.of("trigger_failed")[2:] and stream.seen.of("trigger_failed"))
    assert [each["reason"] for each in failed] == ["timeout", "source_lost", "busy"]
    assert not stream.seen.of("trigger_answered")
    stream.seen.ended = True
    assert patient.result(60)["reason"] == "stopped"


def test_triggers_that_are_wrong(run, camera, cli, bundle, tmp_path):
    url = f"{run(camera.url).page}trigger"
    for body in (
        *(b"[]", b"{", b"\xff", b"[" * 4000),
        *({"id": 1}, {"request": [1]}, {"request": "x" * 201}),
        *({"timeout": each} for each in (-1, 61, "soon", "nan", True, 10**400)),
    ):
        assert post(url, body)[0] == 400, body
    assert [post(url, body)[0] for body in ({"source": "x"}, {"region": 1}, bytes(70_000))] == [404, 404, 413]
    video = write_video(tmp_path / "a.mp4", ["red"])
    cli("stream", "--source", video, "--trigger-only", "--http", 0).refused("for cameras")


def test_regions_are_asked_together_or_alone_and_their_pictures_are_kept(run, camera, monkeypatch, tmp_path):
    monkeypatch.setattr(record, "MOST_EVENTS", 5)
    camera.show = side_by_side
    stream = run(camera.url, roi=LANES, stream=ON_REQUEST)
    answers = post(f"{stream.page}trigger")[1]["answers"]
    assert [(each["region"], each["label"]) for each in answers] == [("left", "red"), ("right", "blue")]
    for answer in answers:
        assert json.loads(get(f"{stream.page}events/{answer['id']}")[1]) == answer
        kept = decode_image(get(f"{stream.page}events/{answer['id']}/picture")[1], tmp_path / "a")
        assert (type(kept).__name__, kept.shape) == ("Whole", (48, 64, 3))
        assert np.allclose(np.asarray(kept).mean((0, 1)), COLOURS[answer["label"]], atol=15)
    for _ in range(5):
        (last,) = post(f"{stream.page}trigger", {"region": "right"})[1]["answers"]
    assert [each.region for each in stream.seen.frames] == ["left", *["right"] * 6]
    eventually(lambda: get(f"{stream.page}events/{answers[1]['id']}/picture")[0] == 404)
    assert json.loads(get(f"{stream.page}events?after={last['sequence'] - 1}")[1]) == [last]
    camera.plugged = False
    (lost,) = eventually(lambda: stream.seen.of("source_lost"))
    assert [(each["region"], each["label"], each["lasted"] > 0) for each in lost["ended"]][1] == (
        "right",
        "blue",
        True,
    )


@pytest.fixture
def plc(run, camera, pipeline):
    """Two lanes, where blue has a class id that needs both registers."""
    camera.show, port = side_by_side, free_port()
    pipeline.decider.classes = [
        (replace(known, id=2**31 - 2) if known.name == "blue" else known, task)
        for known, task in pipeline.classes
    ]
    stream = run(camera.url, roi=LANES, stream=ON_REQUEST, modbus=("127.0.0.1", port))
    with closing(ModbusTcpClient("127.0.0.1", port=port, timeout=60)) as client:
        client.stream, client.port_number = stream, port
        client.words = lambda first, count=1: client.read_input_registers(first, count=count).registers
        yield client


def test_a_plc_triggers_on_a_rising_edge_and_reads_the_answer(plc, stall, camera):
    assert plc.words(1001, 15) == [1, 0, 0, 0, 0, 0xFFFF, 0xFFFF, 0, 0, 0, 0, 0xFFFF, 0xFFFF, 0, 0]
    beat = plc.words(1000)
    eventually(lambda: plc.words(1000) != beat)
    plc.write_register(1009, 77)
    stall.clear()
    plc.write_coil(1, True)
    assert (plc.words(1002), plc.read_discrete_inputs(0, count=2).bits[:2]) == ([1], [False, True])
    plc.write_coil(1, False)
    assert plc.write_coil(1, True).exception_code == 6
    stall.set()
    eventually(lambda: plc.words(1002) == [0])
    thousandths = round(1000 * plc.stream.seen.frames[0].prediction.confidence)
    blue = [1, thousandths, 0x7FFF, 0xFFFE]
    assert plc.words(1003, 13) == [1, *blue, 77, 77, *blue, 0, 1]
    assert plc.read_holding_registers(1003, count=13).registers == plc.words(1003, 13)
    assert [0x7FFF, 0xFFFE, 0, 1] in np.reshape(plc.words(1100, 28), (7, 4)).tolist()
    assert plc.words(3) == [0]

    for _ in range(2):  # a PLC writes its outputs at every scan
        plc.write_coils(0, [True, True])
        eventually(lambda: not any(plc.read_discrete_inputs(0, count=2).bits))
    assert (plc.words(3, 2), plc.words(1003, 2)) == ([1, 1], [2, 1])

    camera.plugged = False
    eventually(lambda: plc.stream.seen.of("source_lost"))
    beat = plc.words(0)
    plc.write_coil(0, False)
    plc.write_coil(0, True)
    assert plc.words(4, 4) == [0, 0, 0xFFFF, 0xFFFF]  # the last item's answer is gone
    eventually(lambda: plc.words(2) == [0])
    assert (plc.words(0, 5), plc.words(10)) == ([*beat, 0, 0, 2, 4], [4])


def test_a_plc_that_asks_outside_the_map(plc, cli, camera):
    replies = (
        plc.write_coil(2, True),
        plc.read_coils(1, count=2),
        plc.write_register(4, 1),
        plc.read_input_registers(2000),
        plc.read_input_registers(999, count=2),
    )
    assert [each.exception_code for each in replies] == [2] * 5
    cli("stream", "--source", camera.url, "--modbus", plc.port_number).refused("--modbus another port")


def test_another_machine_needs_to_be_allowed_to_speak_modbus(run, camera, cli, caplog):
    port, ready = free_port(), bytes.fromhex("0001 0000 0006 01 04 0001 0001")
    run(camera.url, modbus=("0.0.0.0", port), modbus_allow=[ip_network("127.0.0.2/31")])

    def answered(own):
        with socket.create_connection(("127.0.0.1", port), 60, (own, 0)) as plc, suppress(ConnectionError):
            plc.sendall(ready)
            return plc.recv(20).endswith(b"\0\1")
        return False

    assert [answered(f"127.0.0.{host}") for host in (1, 3, 4, 4)] == [True, True, False, False]
    assert caplog.text.count("--modbus-allow 127.0.0.4") == 1
    cli("stream", "--source", camera.url, "--modbus", port, "--modbus-allow", "plc").refused(
        "numeric address"
    )
