"""An HTTP server on a thread of its own, for any routes."""

import asyncio
import ipaddress
import logging
import socket
import ssl
import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from mote_edge.runtime.stream.output import Output
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.guard import Guard, machine_names
from mote_edge.runtime.web.invitation import network_address, show_code
from mote_edge.runtime.web.routes import Route
from mote_edge.runtime.web.secret import Secrets

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 640
"""Past this the oldest idle one is closed. A process may often open only 1,024 files."""
_HANDSHAKE_S = 10.0


@dataclass(frozen=True)
class ServerSettings:
    host: str
    port: int
    names: Sequence[str] = ()
    """Further names that it answers to."""
    certificate: Path | None = None
    certificate_key: Path | None = None
    bundle: Path = Path()
    """Its folder holds the secret and the key."""
    teach: bool = False
    local: bool = False
    """This machine needs no key, though others do."""


class WebServer(Output):
    """Handlers share one thread, so they give slow work to `asyncio.to_thread` or an executor."""

    name = "http"

    def __init__(self, settings: ServerSettings, routes: Iterable[Route]) -> None:
        self._tls = _tls(settings.certificate, settings.certificate_key) if settings.certificate else None
        with ExitStack() as unless_started:
            listener = unless_started.enter_context(_listen(settings.host, settings.port))
            bound, self.port = listener.getsockname()[:2]
            loopback = ipaddress.ip_address(bound).is_loopback
            secrets = Secrets(settings.bundle, loopback=loopback, teach=settings.teach, local=settings.local)
            unless_started.pop_all()
        own = {settings.host} if loopback else {settings.host, *machine_names()}
        guard = Guard(secrets, own, settings.names, teach=settings.teach)
        self._busy: set[web.RequestHandler] = set()
        logging.getLogger("aiohttp.server").disabled = True  # it prints a traceback for a malformed request

        async def answer(request: web.Request, route: Route | None) -> web.Response:
            self._busy.add(request.protocol)
            try:
                return await guard.answer(request, route)
            finally:
                self._busy.discard(request.protocol)

        @web.middleware
        async def undeclared(request: web.Request, handler: Handler) -> web.StreamResponse:
            """Run no handler but those of `routes`, which pass the guard."""
            return await (
                handler(request) if request.match_info.handler in handlers else answer(request, None)
            )

        handlers = {partial(answer, route=route): route for route in routes}
        self.application = web.Application(middlewares=[undeclared])
        self.application.add_routes(
            web.route(route.method, route.path, each) for each, route in handlers.items()
        )
        self._closed = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._serve(listener)], name="http", daemon=True
        )
        self._thread.start()
        if not (loopback or self._tls):
            log.info(
                "whoever can read this network's traffic sees the secret and the key. --http-cert hides them"
            )
        log.info("live page: %s", self._address("127.0.0.1" if settings.local else settings.host))
        everywhere = ipaddress.ip_address(bound).is_unspecified
        if host := bound == "0.0.0.0" and network_address():
            log.info("on other devices, open %s", self._address(host))
        host = host or (not (loopback or everywhere) and settings.host)
        if host and settings.teach and secrets.secret:
            show_code(self._address(host), secrets.secret)

    def _address(self, host: str) -> str:
        return f"{'https' if self._tls else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}/"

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

        server = await self._loop.create_server(
            accept,
            sock=listener,
            backlog=128,
            ssl=self._tls,
            ssl_handshake_timeout=_HANDSHAKE_S if self._tls else None,
        )
        await self._closed.wait()
        server.close()
        await runner.cleanup()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise MoteError(f"cannot serve on {host}:{port}: {error}. Give --http another port.") from error


def _tls(certificate: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise MoteError(
            f"cannot use {certificate}{f' with {key}' if key else ''}: {error.strerror}. "
            "Give --http-cert a PEM certificate, and its unencrypted private key in the same file "
            "or as --http-cert-key."
        ) from error
    return context
