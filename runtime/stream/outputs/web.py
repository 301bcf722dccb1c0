"""The live page, and the addresses that programs ask."""

import ipaddress
import json
import logging
import re
import socket
import threading
from collections.abc import Callable, Iterable, Sequence
from http import HTTPStatus
from importlib import resources
from typing import Any, NamedTuple
from urllib.parse import parse_qs

import cv2
from waitress import wasyncore
from waitress.server import create_server

from mote_edge.runtime.stream.outputs.board import Board
from mote_edge.runtime.stream.outputs.drawing import preview
from mote_edge.runtime.stream.outputs.metrics import Metrics
from mote_edge.runtime.stream.outputs.output import Labelled, Output
from mote_edge.runtime.stream.sources.feeds import Feed
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event

log = logging.getLogger(__name__)

_LONGEST_SIDE = 800
_LOCAL_NAME = re.compile(r"(([\w.-]+\.)?localhost|[\d.]+|\[[\da-f:.]+\])(:\d+)?", re.IGNORECASE)


class _Reply(NamedTuple):
    body: bytes
    kind: str
    status: HTTPStatus = HTTPStatus.OK


class WebServer(Output):
    name = "http"

    def __init__(self, host: str, port: int, feeds: Sequence[Feed]) -> None:
        self._boards = {feed.name: Board(feed) for feed in feeds}
        self._metrics = Metrics(list(self._boards.values()))
        self._page = resources.files(__package__).joinpath("live.html").read_bytes()
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family)
        except (OSError, TypeError) as error:
            raise MoteError(f"cannot serve on {host}:{port}: {error}. Give --http another port.") from error
        bound, self.port = listener.getsockname()[:2]
        self._loopback = ipaddress.ip_address(bound).is_loopback
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of each request that waits
        self._sockets: dict[int, Any] = {}
        self._server: Any = create_server(
            self._application,
            self._sockets,
            sockets=[listener],
            channel_timeout=30,
            max_request_body_size=4096,
            asyncore_use_poll=True,
        )
        self._thread = threading.Thread(target=self._server.run, name="http", daemon=True)
        self._thread.start()
        log.info("live page: http://%s:%d/", f"[{host}]" if ":" in host else host, self.port)

    def write(self, labelled: Labelled) -> None:
        self._boards[labelled.source].write(labelled)
        self._metrics.write(labelled)

    def announce(self, happened: Event) -> None:
        if happened["event"] == "source_lost":
            self._boards[happened["source"]].lose(happened)
        self._metrics.announce(happened)

    def close(self) -> None:
        self._server.task_dispatcher.shutdown(timeout=1)
        self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._sockets))
        self._thread.join(2)

    def _application(self, request: dict[str, Any], start: Callable[..., object]) -> Iterable[bytes]:
        body, kind, status = self._reply(request)
        headers = {
            "Content-Type": kind,
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "Allow": "GET, HEAD",
        }
        start(f"{status.value} {status.phrase}", list(headers.items()))
        return [] if request["REQUEST_METHOD"] == "HEAD" else [body]

    def _reply(self, request: dict[str, Any]) -> _Reply:
        # Or a web site could point a name of its own at this machine, and watch the camera.
        if self._loopback and not _LOCAL_NAME.fullmatch(request.get("HTTP_HOST", "localhost")):
            return _json({"error": "ask for localhost or 127.0.0.1"}, HTTPStatus.FORBIDDEN)
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return _json({"error": "only GET is served"}, HTTPStatus.METHOD_NOT_ALLOWED)
        boards = list(self._boards.values())
        wanted = parse_qs(request["QUERY_STRING"]).get("source", [None])[0]
        board = boards[0] if wanted is None else self._boards.get(wanted)
        if board is None:
            return _json({"error": "no such source", "sources": list(self._boards)}, HTTPStatus.NOT_FOUND)
        match request["PATH_INFO"]:
            case "/":
                return _Reply(self._page, "text/html; charset=utf-8")
            case "/current":
                return _json(board.current())
            case "/healthz":
                sources = [each.health() for each in (boards if wanted is None else [board])]
                ok = all(source["ok"] for source in sources)
                return _json({"ok": ok, "sources": sources}, HTTPStatus(200 if ok else 503))
            case "/metrics":
                return _Reply(self._metrics.render(), "text/plain; version=0.0.4; charset=utf-8")
            case "/page/status":
                return _json([each.status() for each in boards])
            case "/page/picture" if labelled := board.labelled:
                picture = preview(labelled.frame, _LONGEST_SIDE)
                return _Reply(
                    cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes(), "image/jpeg"
                )
        return _json({"error": "ask for /, /current, /healthz or /metrics"}, HTTPStatus.NOT_FOUND)


def _json(value: object, status: HTTPStatus = HTTPStatus.OK) -> _Reply:
    return _Reply(json.dumps(value).encode(), "application/json", status)
