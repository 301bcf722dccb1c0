"""A stream or a server in a process of its own, and a client of its HTTP API."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

SECRET, KEY = "for this benchmark alone", "the key of its devices"


class Client:
    def __init__(self, arguments: Sequence[object]) -> None:
        """`arguments` are Python's. It returns once the model answers."""
        self.started, self.events = time.time(), list[dict]()
        self.process = subprocess.Popen(
            [sys.executable, *map(str, arguments), "--http", "0", "--json", "--backend", "onnxruntime"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "MOTE_EDGE_HTTP_SECRET": SECRET, "MOTE_EDGE_HTTP_KEY": KEY},
        )
        said = []
        while "live page" not in (line := self.process.stderr.readline()):
            assert line, "".join(said)
            said.append(line)
        self.address = urlsplit(line.split()[-1]).netloc
        self._connection = HTTPConnection(self.address, timeout=600)
        threading.Thread(target=self.process.stderr.read, daemon=True).start()
        threading.Thread(target=self._read_events, daemon=True).start()
        while not self.ask("/healthz", allowed=503)["ok"]:
            time.sleep(0.02)
        self.start_s = time.time() - self.started

    def _read_events(self) -> None:
        for line in self.process.stdout:
            self.events.append(json.loads(line))

    def ask(self, path: str, body: bytes | dict | None = None, allowed: int = 200) -> Any:
        data = json.dumps(body) if isinstance(body, dict) else body
        self._connection.request(
            "GET" if body is None else "POST", path, data, {"Authorization": f"Bearer {SECRET}"}
        )
        reply = self._connection.getresponse()
        text = reply.read()
        if reply.status == 429:
            time.sleep(0.1)
            return self.ask(path, body)
        assert reply.status in (200, allowed), text
        return json.loads(text) if reply.headers["Content-Type"] == "application/json" else text

    def metric(self, name: str) -> float:
        lines = self.ask("/metrics").decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))

    def stop(self, how: int = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.wait()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
