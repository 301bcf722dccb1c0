"""Events for a receiver that fails and returns, and what outlives a restart."""

import errno
import json
import signal
from contextlib import closing

import pytest

from mote_edge.runtime.integrations import backoff, http_client
from mote_edge.runtime.integrations.webhook import TOKEN
from mote_edge.runtime.stream.record import writer
from mote_edge.runtime.system.events import event
from tests.miniatures import write_video
from tests.servers import Receiver, eventually, get
from tests.streaming import running, showing

pytest_plugins = ["tests.stream_fixtures"]


@pytest.fixture
def receiver(monkeypatch):
    """`status` gives its answer to each event. It keeps those that it takes."""
    monkeypatch.setattr(backoff, "FIRST_S", 0.01)
    monkeypatch.setattr(backoff, "LONGEST_S", 0.05)

    def answer(_method, path, headers, body):
        receiver.asked.append((path, headers["Authorization"], headers["Content-Type"]))
        if (status := receiver.status(happened := json.loads(body))) == 204:
            receiver.taken.append(happened)
        return status, b"", {"Location": "/elsewhere"}

    with closing(Receiver(answer)) as receiver:
        receiver.status, receiver.taken, receiver.asked = lambda _: 204, [], []
        yield receiver


def test_events_outlive_an_outage_and_a_kill_and_arrive_in_order(start, cli, camera, receiver, tmp_path):
    receiver.status = lambda _: 503
    flags = (
        "--source",
        camera.url,
        "--webhook",
        f"{receiver.url}/hook/s3cret",
        "--state",
        tmp_path,
        "--http",
        0,
    )
    first = start(*flags, **{TOKEN: "t0ken"})
    assert "503" in first.next(event="output_failed")["cause"]
    camera.show = showing("blue")
    blue = first.next(event="label_changed", label="blue")
    eventually(lambda: blue["id"] in cli("history", "--json", "--state", tmp_path).out)
    first.stop(signal.SIGKILL)
    second = start(*flags, **{TOKEN: "t0ken"})
    second.next(event="output_failed")
    receiver.status = lambda _: 204
    second.next(event="output_restored")
    eventually(lambda: json.loads(get(f"{second.page}current")[1])["counts"] == {"red": 1, "blue": 2})
    shown = [get(f"{second.page}{route}")[1] for route in ("metrics", "events")]
    assert second.stop() == 0
    assert receiver.taken == [each for each in first.records + second.records if "event" in each]
    assert [each["sequence"] for each in receiver.taken] == list(range(1, len(receiver.taken) + 1))
    assert set(receiver.asked) == {("/hook/s3cret", "Bearer t0ken", "application/json")}
    said = str([first.records, first.messages, second.records, second.messages, shown])
    assert ("s3cret" in said, "t0ken" in said) == (False, False)


def test_a_second_run_sends_nothing_twice(cli, bundle, receiver, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    video, url = write_video(tmp_path / "a.mp4", ["red"] * 5), receiver.url.replace("//", "//me:p%40ss@")
    for _ in range(2):
        assert cli("stream", "--source", video, "--bundle", bundle, "--webhook", url).status == 0
    assert [each["sequence"] for each in receiver.taken] == [1, 2]
    assert (receiver.asked[0][1], (tmp_path / "mote-state").is_dir()) == ("Basic bWU6cEBzcw==", True)


@pytest.mark.parametrize("status", [301, 401, 404, 429, 500])
def test_past_the_bound_the_oldest_events_give_way(pipeline, receiver, tmp_path, monkeypatch, status):
    monkeypatch.setattr(writer, "MOST_UNSENT", 5)
    receiver.status = lambda _: status
    with running(pipeline, webhook=receiver.url, state=tmp_path) as stream:
        for _ in range(9):
            stream.shared.report(event("test"))
        eventually(lambda: len(stream.seen.events) == 10 and len(receiver.asked) > 4)
    receiver.status = lambda _: 204
    with running(pipeline, webhook=receiver.url, state=tmp_path):
        eventually(lambda: len(receiver.taken) == 5)
    assert [each["sequence"] for each in receiver.taken] == [6, 7, 8, 9, 10]


def test_an_event_that_the_receiver_cannot_take_does_not_block_the_rest(run, receiver, tmp_path):
    receiver.status = lambda happened: 422 if happened["sequence"] == 2 else 204
    stream = run(webhook=receiver.url, state=tmp_path)
    for _ in range(3):
        stream.shared.report(event("test"))
    eventually(lambda: [each["sequence"] for each in receiver.taken] == [1, 3])
    assert len(receiver.asked) == 5


def test_a_full_disk_holds_up_no_delivery(run, receiver, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "the disk is full")

    monkeypatch.setattr(writer.Writer, "_save", full)
    run(webhook=receiver.url, state=tmp_path).shared.report(event("test"))
    eventually(lambda: [each.get("cause") for each in receiver.taken] == [None, "the disk is full"])


def test_a_fault_names_its_cause_and_no_part_of_the_address(refusing_port, silent_port, monkeypatch):
    monkeypatch.setattr(http_client, "TIMEOUT_S", 0.2)
    causes = {
        f"http://127.0.0.1:{refusing_port}": "cannot reach it: Connection refused",
        f"http://127.0.0.1:{silent_port}": "did not answer within 0.2 s",
    }
    for address, cause in causes.items():
        with pytest.raises(http_client.RequestError, match=f"{cause}$"):
            http_client.HttpClient("--webhook", f"{address}/s3cret").request("POST", body="{}")


def test_pauses_double_up_to_half_a_minute():
    pauses = [0]
    for _ in range(8):
        pauses.append(backoff.next_pause(pauses[-1]))
    assert pauses[1:] == [0.5, 1, 2, 4, 8, 16, 30, 30]


def test_a_state_or_an_address_that_is_wrong(run, cli, tmp_path):
    run(state=tmp_path / "used")
    flags = ("serve", "--http", 0, "--state")
    cli(*flags, tmp_path / "used").refused("its own --state")
    (tmp_path / "state.sqlite").write_text("my notes" * 100)
    cli(*flags, tmp_path).refused("Move it away")
    result = cli(*flags, tmp_path / "new", "--webhook", "hooks/s3cret")
    result.refused("http://")
    assert ("s3cret" in result.err, (tmp_path / "new").exists()) == (False, False)
