"""A plugin, for the tests of streams."""

import signal
import socket
from contextlib import closing

import pytest

from tests.servers import HttpCamera, Running
from tests.streaming import showing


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
