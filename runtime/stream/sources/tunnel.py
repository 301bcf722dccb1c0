"""TLS to a camera, with its certificate checked before anything is sent.

Whether FFmpeg checks one depends on its version and on the protocol, and it cannot pin a camera's own. So
the readers speak the plain protocol to a port on loopback, and the tunnel carries that over TLS.
"""

import asyncio
import os
import re
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from urllib.parse import urlsplit
from urllib.request import getproxies

from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.system.certificates import pinning
from mote_edge.runtime.system.errors import MoteError

TLS_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}
_LOOPBACK = "127.0.0.1"


class Tunnel:
    """A certificate passes if --source-ca holds or signed it, or if the system trusts it under that name."""

    def __init__(self, settings: SourceSettings) -> None:
        try:
            parts = urlsplit(settings.address)
            self._host, self._port = parts.hostname or "?", parts.port or TLS_PORTS[parts.scheme]
        except ValueError:  # its words may hold the password
            raise MoteError(
                "a source's address has no valid host and port. "
                "In a password, write # as %23, ? as %3F, / as %2F, [ as %5B, ] as %5D and % as %25."
            ) from None
        pinned = [pinning("--source-ca", settings.ca)] if settings.ca else []
        self._contexts, self._timeout = [*pinned, ssl.create_default_context()], settings.timeout
        listener = socket.create_server((_LOOPBACK, 0))
        login, at, far = parts.netloc.rpartition("@")
        near = f"{_LOOPBACK}:{listener.getsockname()[1]}"
        self._near, self._far = near.encode(), far.encode()
        self.address = parts._replace(scheme=parts.scheme[:-1], netloc=f"{login}{at}{near}").geturl()
        """What to read in place of the source's address."""
        self.refusal: str | None = None
        """Why the latest connection's certificate was refused, and what to do."""
        _bypass_proxies()
        self._closed = threading.Event()
        threading.Thread(target=asyncio.run, args=[self._serve(listener)], name="tunnel", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    async def _serve(self, listener: socket.socket) -> None:
        with closing(await asyncio.start_server(self._carry, sock=listener)):
            while not self._closed.is_set():
                await asyncio.sleep(0.5)

    async def _carry(self, near_reader: asyncio.StreamReader, near: asyncio.StreamWriter) -> None:
        with closing(near), suppress(OSError, UnicodeError, asyncio.TimeoutError, asyncio.CancelledError):
            far_reader, far = await asyncio.wait_for(self._connect(), self._timeout)
            await asyncio.gather(_copy(near_reader, far, self._request), _copy(far_reader, near, self._reply))

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        refusal = None
        try:
            for context in self._contexts:
                try:
                    streams = await asyncio.open_connection(self._host, self._port, ssl=context)
                except ssl.SSLCertVerificationError as error:
                    refusal = self._advice(error)
                else:
                    refusal = None
                    return streams
            raise ConnectionAbortedError
        finally:
            self.refusal = refusal

    def _advice(self, error: ssl.SSLCertVerificationError) -> str:
        server = f"[{self._host}]:{self._port}" if ":" in self._host else f"{self._host}:{self._port}"
        return (
            f"Its certificate is refused ({error.verify_message}), so nothing was sent. "
            f"To trust the camera's own, run `openssl s_client -connect {server} </dev/null | "
            "openssl x509 >> cameras.pem`, and start again with --source-ca cameras.pem."
        )

    def _request(self, data: bytes) -> bytes:
        """Name the real host in an HTTP request."""
        return data.replace(b"\r\nHost: %s\r\n" % self._near, b"\r\nHost: %s\r\n" % self._far)

    def _reply(self, data: bytes) -> bytes:
        """Keep an HTTP redirect to the same host within the tunnel."""
        if not data.startswith(b"HTTP/"):
            return data
        own = rb"(?i)(\r\nLocation: *)https://%s/" % re.escape(self._far)
        return re.sub(own, rb"\1http://%s/" % self._near, data, count=1)


async def _copy(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, edit: Callable[[bytes], bytes]
) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 18):
            writer.write(edit(data))
            await writer.drain()


def _bypass_proxies() -> None:
    """Or FFmpeg and urllib would send the plain request, with its password, to the user's HTTP proxy."""
    proxies = getproxies()
    if "http" in proxies and proxies.get("no") != "*":
        os.environ["no_proxy"] = f"{proxies.get('no', '')},{_LOOPBACK}".lstrip(",")
