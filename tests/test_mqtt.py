"""Publishing to a real Mosquitto."""

import getpass
import json
import os
import signal
import socket
import subprocess
from contextlib import closing

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from mote_edge.runtime.stream.outputs.lines import ROOM
from mote_edge.runtime.stream.outputs.mqtt import PASSWORD, USERNAME, Mqtt
from tests.miniatures import write_video
from tests.servers import Server, eventually, free_port, program
from tests.streaming import labelled, showing

pytest_plugins = ["tests.stream_fixtures"]


@pytest.fixture
def broker(tmp_path, request):
    """Start a broker. Its first port is open to all, and its `guarded` one has the given settings."""

    def start(*guard):
        port, guarded = free_port(), free_port()
        lines = [f"user {getpass.getuser()}", "per_listener_settings true"]
        lines += [
            f"listener {guarded} 127.0.0.1",
            *guard,
            f"listener {port} 127.0.0.1",
            "allow_anonymous true",
        ]
        (tmp_path / "broker.conf").write_text("\n".join(lines) + "\n")
        server = Server([program("mosquitto"), "-c", "broker.conf"], port, tmp_path)
        request.addfinalizer(server.stop)
        server.start()
        server.url, server.guarded = f"mqtt://127.0.0.1:{port}/till", guarded
        return server

    return start


@pytest.fixture
def listen(request):
    """Subscribe, and give the messages of each topic as they come."""

    def subscribe(server):
        heard, subscribed = {"status": [], "events": [], "frames": []}, []

        def note(_client, _data, message):
            topic, text = message.topic.removeprefix("till/"), message.payload.decode()
            heard[topic].append(text if topic == "status" else json.loads(text))

        client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.on_message, client.on_subscribe = note, lambda *_: subscribed.append(True)
        client.connect("127.0.0.1", server.port)
        client.subscribe("till/#", qos=1)
        client.loop_start()
        request.addfinalizer(client.disconnect)
        eventually(lambda: subscribed)
        return heard

    return subscribe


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
    with closing(Mqtt(server.url, events_only=False, ca=None, certificate=None)) as output:
        eventually(output._client.is_connected)
        server.process.send_signal(signal.SIGSTOP)
        for _ in range(4 * ROOM):  # far more than the kernel's buffers hold
            output.write(labelled("long" * 1000))
            output.announce({"event": "label_changed"})
        assert output.poll()
        assert len(output._client._out_packet) <= 2 * ROOM + 1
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
    with closing(Mqtt(server.url, events_only=False, ca=None, certificate=None)) as output:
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
