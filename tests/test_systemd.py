"""What a stream tells systemd, on a socket that stands for its own."""

import socket
import threading
from contextlib import suppress

import pytest

from tests.servers import eventually
from tests.streaming import running

pytest_plugins = ["tests.stream_fixtures"]


@pytest.fixture
def told(tmp_path, monkeypatch):
    """Gives the messages since it was last called, after a moment's silence or ten of them."""
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    monkeypatch.setenv("WATCHDOG_USEC", "1000")

    def read():
        messages = []
        with suppress(TimeoutError):
            while len(messages) < 10:
                messages.append(manager.recv(100).decode())
        return messages

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("notify")
        manager.settimeout(0.3)
        yield read


def test_the_watchdog_starves_while_the_model_hangs_or_the_camera_is_away(
    told, pipeline, camera, monkeypatch
):
    going, engine = threading.Event(), pipeline.runner.run
    going.set()
    monkeypatch.setattr(pipeline.runner, "run", lambda pixels: going.wait(120) and engine(pixels))
    with running(pipeline, camera.url) as stream:
        assert eventually(told)[0] == "READY=1"
        going.clear()
        eventually(lambda: not told())
        going.set()
        assert set(eventually(told)) == {"WATCHDOG=1"}
        camera.plugged = False
        eventually(lambda: stream.seen.of("source_lost") and not told())
    assert told() == ["STOPPING=1"]


def test_a_server_with_no_camera_feeds_it(told, run):
    run()
    eventually(lambda: "WATCHDOG=1" in told())
