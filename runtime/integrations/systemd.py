"""Telling systemd that the stream is ready, and that it still works: see sd_notify(3)."""

import math
import os
import socket
import time
from contextlib import suppress

from mote_edge.runtime.stream.output import Output
from mote_edge.runtime.stream.shared import Shared

SOCKET = "NOTIFY_SOCKET"


class Systemd(Output):
    """Feeds the watchdog from the frame loop. It stops when the model hangs, or every source is lost."""

    name = "systemd"

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        address = os.environ[SOCKET]
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        limit = os.environ.get("WATCHDOG_USEC", "")
        self._every = min(int(limit) / 4e6, 1.0) if limit.isdecimal() else math.inf
        self._ready, self._fed = False, 0.0

    def poll(self) -> None:
        self._ready = self._ready or self._send("READY=1")
        boards, now = self._shared.boards.values(), time.monotonic()
        if now - self._fed >= self._every and (not boards or any(board.frame for board in boards)):
            self._fed = now
            self._send("WATCHDOG=1")

    def close(self) -> None:
        self._send("STOPPING=1")
        self._socket.close()

    def _send(self, message: str) -> bool:
        with suppress(OSError):
            return bool(self._socket.sendto(message.encode(), self._address))
        return False
