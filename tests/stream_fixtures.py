"""A plugin, for the tests of streams."""

import getpass
import json
import shutil
import signal
import socket
from collections import defaultdict
from contextlib import ExitStack, closing

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from mote_edge.runtime.device.pipeline import Pipeline, Setup
from tests.servers import HttpCamera, Running, Server, eventually, free_port, program
from tests.streaming import running, showing


@pytest.fixture
def start(request, bundle):
    """Start a stream, which is killed after the test."""

    def start(*arguments, **variables):
        running = Running("--bundle", bundle, *arguments, **variables)
        request.addfinalizer(lambda: running.stop(signal.SIGKILL))
        return running

    return start


@pytest.fixture
def camera():
    with closing(HttpCamera(showing("red"))) as camera:
        yield camera


@pytest.fixture
def refusing_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def silent_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def pipeline(bundle, tmp_path_factory):
    """Every picture takes its full pass: a test has one engine to hold up, and one decider to change."""
    folder = shutil.copytree(bundle, tmp_path_factory.mktemp("pipeline") / "bundle")  # as it may be taught
    with closing(Pipeline(folder, Setup("onnxruntime", 1))) as pipeline:
        pipeline.decider.exit = None
        yield pipeline


@pytest.fixture
def run(pipeline):
    """Start a stream on a thread of this process, which is stopped after the test."""
    with ExitStack() as stack:
        yield lambda *sources, **settings: stack.enter_context(running(pipeline, *sources, **settings))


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


class Heard(defaultdict):
    """The messages of each topic, without the prefix `till/`, and a way to publish."""


@pytest.fixture
def listen(request):
    def subscribe(server):
        heard, subscribed = Heard(list), []

        def note(_client, _data, message):
            payload = message.payload
            value = payload if payload[:1] == b"\xff" else payload.decode()
            heard[message.topic.removeprefix("till/")].append(
                json.loads(value) if value[:2] == '{"' else value
            )

        client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.on_message, client.on_subscribe = note, lambda *_: subscribed.append(True)
        client.connect("127.0.0.1", server.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        request.addfinalizer(client.disconnect)
        eventually(lambda: subscribed)
        heard.publish = lambda *message, **more: client.publish(*message, qos=1, **more).wait_for_publish(60)
        return heard

    return subscribe
