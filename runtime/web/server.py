"""An HTTP server on a thread of its own, for any routes."""

import asyncio
import ipaddress
import logging
import socket
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from aiohttp import web
from aiohttp.typedefs import Handler

from mote_edge.runtime.stream.output import Output
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.guard import Guard
from mote_edge.runtime.web.routes import Route
from mote_edge.runtime.web.secret import Secret

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 640
"""Past this the oldest idle one is closed. A process may often open only 1,024 files."""


class WebServer(Output):
    """Handlers share one thread, so they give slow work to `asyncio.to_thread` or an executor."""

    name = "http"

    def __init__(
        self,
        host: str,
        port: int,
        routes: Iterable[Route],
        names: Sequence[str] = (),
        secret: Secret | None = None,
    ) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family)
        except (OSError, TypeError) as error:
            raise MoteError(f"cannot serve on {host}:{port}: {error}. Give --http another port.") from error
        bound, self.port = listener.getsockname()[:2]
        self._guard = Guard(names if names or ipaddress.ip_address(bound).is_loopback else None, secret)
        self._busy: set[web.RequestHandler] = set()
        logging.getLogger("aiohttp.server").disabled = True  # it prints a traceback for a malformed request

        @web.middleware
        async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._busy.add(request.protocol)
            try:
                return await self._guard.answer(request, handler)
            finally:
                self._busy.discard(request.protocol)

        self.application = web.Application(middlewares=[answer])
        self.application.add_routes(
            web.route(each.method, each.path, partial(self._guard.serve, each)) for each in routes
        )
        self._closed = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._serve(listener)], name="http", daemon=True
        )
        self._thread.start()
        log.info("live page: http://%s:%d/", f"[{host}]" if ":" in host else host, self.port)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join(3)
        with suppress(RuntimeError):  # it is still running
            self._loop.close()

    async def _serve(self, listener: socket.socket) -> None:
        runner = web.AppRunner(
            self.application,
            access_log=None,
            keepalive_timeout=75,
            auto_decompress=False,
            shutdown_timeout=0.5,
        )
        await runner.setup()
        connect = runner.server
        assert connect is not None

        def make_room() -> None:
            present = [each for each in connect.connections if each.transport]
            idle = (each for each in present if each not in self._busy)
            for oldest in islice(idle, max(0, len(present) + 1 - MOST_CONNECTIONS)):
                oldest.force_close()

        def accept() -> web.RequestHandler:
            self._loop.call_soon(make_room)  # by when the earlier ones of a burst are connections too
            return connect()

        server = await self._loop.create_server(accept, sock=listener, backlog=128)
        await self._closed.wait()
        server.close()
        await runner.cleanup()
