"""Publishing to a real Mosquitto."""

import os
import re
import signal
import socket
import ssl
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from mote_edge.runtime.integrations.broker import PASSWORD, USERNAME, Broker
from mote_edge.runtime.integrations.lines import ROOM
from mote_edge.runtime.integrations.mqtt import Mqtt
from mote_edge.runtime.stream.loop import StreamSettings
from mote_edge.runtime.stream.shared import Shared
from tests.conftest import ROOT
from tests.miniatures import write_video
from tests.servers import eventually, program
from tests.streaming import labelled, showing

pytest_plugins = ["tests.stream_fixtures"]


@pytest.fixture
def publish(cli, bundle, tmp_path):
    video = write_video(tmp_path / "a.mp4", ["red"] * 5)
    return lambda *flags: cli("stream", "--source", video, "--bundle", bundle, "--json", "--mqtt", *flags)


def failures(result):
    return " ".join(each["cause"] for each in result.records if each.get("event") == "output_failed")


@pytest.mark.parametrize("flags", [(), ("--events-only",)])
def test_the_broker_hears_what_standard_output_does(broker, listen, publish, flags):
    server = broker()
    heard = listen(server)
    records = publish(server.url, *flags).records
    eventually(lambda: heard["status"] == ["online", "offline"])
    assert heard["frames"] == [each for each in records if "event" not in each]
    assert heard["events"] == [each for each in records if "event" in each]
    assert (len(heard["frames"]), len(heard["events"])) == (0 if flags else 5, 1)


def test_a_broker_stops_and_comes_back_and_then_the_stream_is_killed(broker, listen, start, camera):
    server = broker()
    stream = start("--source", camera.url, "--mqtt", server.url)
    stream.next(event="label_changed", label="red")
    server.stop()
    stream.next(event="output_failed", output=server.url)
    camera.show = showing("blue")
    missed = stream.next(event="label_changed", label="blue")
    stream.process.send_signal(signal.SIGSTOP)  # so that the listener is back first
    server.start()
    heard = listen(server)
    stream.process.send_signal(signal.SIGCONT)
    stream.next(event="output_restored")
    eventually(lambda: missed in heard["events"] and heard["frames"] and heard["status"] == ["online"])
    stream.stop(signal.SIGKILL)
    eventually(lambda: heard["status"] == ["online", "offline"])
    late = listen(server)
    eventually(lambda: late["status"] == ["offline"])


def test_a_broker_that_hangs_is_sent_no_more_than_a_bound(broker):
    server = broker()
    with closing(Broker(server.url, state=Path())) as connection:
        output = Mqtt(connection, Shared([]), events_only=False)
        eventually(output._client.is_connected)
        server.process.send_signal(signal.SIGSTOP)
        for _ in range(4 * ROOM):  # far more than the kernel's buffers hold
            output.write(labelled("long" * 1000))
            output.announce({"event": "label_changed"})
        assert output.poll()
        assert len(output._client._out_packet) <= 2 * ROOM + 3
        assert len(output._client._out_messages) <= ROOM
        server.stop()


def test_credentials_come_from_the_environment(broker, listen, publish, tmp_path, monkeypatch):
    subprocess.run(
        [program("mosquitto_passwd"), "-b", "-c", tmp_path / "users", "till", "s3cret"], check=True
    )
    server = broker("password_file users")
    heard, url = listen(server), f"mqtt://127.0.0.1:{server.guarded}/till"
    assert PASSWORD in failures(publish(url))
    monkeypatch.setenv(USERNAME, "till")
    monkeypatch.setenv(PASSWORD, "s3cret")
    assert not failures(publish(url))
    eventually(lambda: heard["status"] == ["online", "offline"])


def test_tls_checks_the_broker_and_shows_the_devices_certificate(broker, listen, publish, tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    for name in ("broker", "device"):
        details = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        command = [program("openssl"), *request.split(), *details.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    pair = tmp_path / "device.pem"
    pair.write_text((tmp_path / "device.crt").read_text() + (tmp_path / "device.key").read_text())
    files = ("certfile broker.crt", "keyfile broker.key", "cafile device.crt")
    server = broker(*files, "require_certificate true", "allow_anonymous true")
    heard, url = listen(server), f"mqtts://127.0.0.1:{server.guarded}/till"
    assert "certificate verify failed" in failures(publish(url, "--mqtt-cert", pair))
    assert failures(publish(url, "--mqtt-ca", tmp_path / "broker.crt"))
    assert not failures(publish(url, "--mqtt-ca", tmp_path / "broker.crt", "--mqtt-cert", pair))
    eventually(lambda: heard["status"] == ["online", "offline"])


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (("mqtt://user:s3cret@{}",), USERNAME),
        (("http://{}",), "mqtt://HOST"),
        (("mqtt://{}/a/#",), "no +, #"),
        (("mqtt://{}x",), "mqtt://HOST"),
        (("mqtt://{}", "--mqtt-ca", "a.pem"), "mqtts://"),
        (("mqtts://{}", "--mqtt-ca", "none.pem"), "none.pem"),
        (("mqtts://{}", "--mqtt-cert", __file__), "its key"),
    ],
)
def test_mqtt_flags_that_are_wrong(publish, refusing_port, flags, phrase):
    result = publish(flags[0].format(f"127.0.0.1:{refusing_port}"), *flags[1:])
    result.refused(phrase)
    assert "s3cret" not in result.err


def test_a_connection_that_the_broker_still_holds_does_not_leave_its_will_after_the_next(broker, listen):
    server = broker()
    heard = listen(server)
    with closing(Broker(server.url, state=Path())) as connection:
        output = Mqtt(connection, Shared([]), events_only=False)
        eventually(lambda: heard["status"] == ["online"])
        # As when a router restarts: the device sees the connection break, and the broker does not.
        with output._client.socket().dup() as half_open, socket.socket() as broken:
            os.dup2(broken.fileno(), output._client.socket().fileno())
            eventually(lambda: heard["status"].count("online") == 2)
            half_open.shutdown(socket.SHUT_RDWR)
        output.announce({"event": "label_changed"})
        eventually(lambda: heard["events"])
        late = listen(server)
        assert eventually(lambda: late["status"]) == ["online"]


def test_the_label_and_the_totals_are_retained_even_by_a_broker_that_restarts(broker, listen, run, camera):
    server = broker()
    stream = run(camera.url, mqtt=server.url)
    for colour in ("red", "blue", "red"):
        camera.show = showing(colour)
        eventually(lambda colour=colour: stream.seen.frames[-1].prediction.label == colour)
    for _ in range(2):
        late, totals = listen(server), {"total": 3, "counts": {"red": 2, "blue": 1}}
        eventually(lambda late=late, totals=totals: late["totals/camera"][-1:] == [totals])
        assert eventually(lambda late=late: late["current/camera"])[-1]["label"] == "red"
        server.stop()
        server.start()
    late, camera.plugged = listen(server), False
    eventually(lambda: [each for each in late["current/camera"] if each["state"] == "lost"])


def test_a_message_triggers_and_an_old_one_does_not(broker, listen, run, camera):
    server = broker()
    heard = listen(server)
    heard.publish("till/trigger", "yesterday", retain=True)
    run(camera.url, mqtt=server.url, stream=StreamSettings(trigger_only=True))
    eventually(lambda: heard["current/camera"])
    for count, payload in enumerate(
        ["", " sale 7\r\n", '{"request": 8}', '{"request": 9, "region": "x"}', "{", b"\xff"]
    ):
        heard.publish("till/trigger", payload)
        eventually(lambda count=count: len(heard["answers"]) > count)
    answers = [(each["request"], each.get("label") or each["reason"]) for each in heard["answers"]]
    assert answers[1:] == [("sale 7", "red"), (8, "red"), (9, "bad_request"), *[(None, "bad_request")] * 2]
    assert answers[0][0] != "yesterday"


def test_the_manuals_authority_passes_strict_checks_and_a_bare_one_is_explained(
    broker, publish, tmp_path, monkeypatch
):
    def strictly(*arguments, make=ssl.create_default_context, **more):  # as Python 3.13 does
        context = make(*arguments, **more)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strictly)
    program("openssl")
    recipe = re.search(r"```sh\n(openssl.*?)```", (ROOT / "docs" / "integrations.md").read_text(), re.S)[1]
    recipe = recipe.replace("DNS:broker.local", "IP:127.0.0.1")
    causes = []
    for script in (recipe, re.sub(r"-addext keyUsage=\S+", "", recipe)):
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True)
        server = broker("certfile broker.crt", "keyfile broker.key", "allow_anonymous true")
        causes.append(
            failures(publish(f"mqtts://127.0.0.1:{server.guarded}", "--mqtt-ca", tmp_path / "ca.crt"))
        )
    assert causes[0] == ""
    assert re.search("key usage.*docs/integrations.md", causes[1])


def test_the_default_topic_outlasts_a_container_and_follows_a_machines_name(
    broker, listen, publish, cli, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    heard = listen(server := broker())
    url = server.url.removesuffix("/till")
    for name in ("3f4e8a1b9c0d", "77aa01bc23de", "till1"):
        monkeypatch.setattr(socket, "gethostname", lambda name=name: name)
        assert publish(url, "--home-assistant").status == 0
    eventually(lambda: heard["mote-edge/till1/events"])
    assert {topic.split("/")[1] for topic in heard if topic.endswith("/events")} == {"3f4e8a1b9c0d", "till1"}
    assert len([topic for topic in heard if topic.endswith("/config")]) == 2
    monkeypatch.setattr(socket, "gethostname", lambda: "0123456789ab")
    assert "mote-edge/3f4e8a1b9c0d" in cli("stream", "--mqtt", url, "--home-assistant-remove").err
    Path("mote-state", "name").unlink()
    Path("mote-state", "name").mkdir()
    publish(url).refused("End --mqtt with a topic")
