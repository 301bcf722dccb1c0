"""Requests to another program's server, whose address may be a secret."""

import base64
import ssl
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import HTTPError, LocationParseError, NewConnectionError, SSLError
from urllib3.exceptions import TimeoutError as TimedOutError

from mote_edge.runtime.system.errors import MoteError

TIMEOUT_S = 10.0
_LARGEST_REPLY = 32 << 20


class Reply(NamedTuple):
    status: int
    headers: urllib3.HTTPHeaderDict
    body: bytes


class RequestError(Exception):
    """Its message holds no part of the address."""


class HttpClient:
    """Follows no redirect, so that a login goes only where it was meant to."""

    def __init__(self, flag: str, url: str, pinned: Path | None = None) -> None:
        """With `pinned`, a certificate that this file holds or signed is accepted under any name."""
        address = None
        with suppress(LocationParseError):
            address = urllib3.util.parse_url(url.strip())
        if not (address and address.scheme in ("http", "https") and address.host):
            raise MoteError(f"{flag} must be an address that begins with http:// or https://.")
        if pinned and address.scheme != "https":
            raise MoteError(f"{flag}-ca is for TLS. Begin {flag} with https://.")
        self.host, self._url = address.netloc, address._replace(auth=None).url
        self.headers = {"User-Agent": "mote-edge"}
        if address.auth:
            self.headers["Authorization"] = (
                f"Basic {base64.b64encode(unquote(address.auth).encode()).decode()}"
            )
        self._pool = (
            urllib3.PoolManager(ssl_context=_pinning(flag, pinned), assert_hostname=False)
            if pinned
            else urllib3.PoolManager()
        )

    def request(self, method: str, path: str = "", body: bytes | None = None, **headers: str) -> Reply:
        """A body is JSON."""
        url = self._url.rstrip("/") + path if path else self._url
        headers = {**self.headers, **({"Content-Type": "application/json"} if body else {}), **headers}
        try:
            reply = self._pool.request(
                method, url, body, headers=headers, timeout=TIMEOUT_S, retries=False, preload_content=False
            )
            try:
                return Reply(reply.status, reply.headers, reply.read(_LARGEST_REPLY))
            finally:
                reply.close()
                reply.release_conn()
        except NewConnectionError as error:
            cause = getattr(error.__cause__, "strerror", None)
            raise RequestError(f"cannot reach it: {cause or 'no connection'}") from None
        except TimedOutError:
            raise RequestError(f"it did not answer within {TIMEOUT_S:g} s") from None
        except SSLError as error:
            cause = getattr(error.args[0], "verify_message", None)
            raise RequestError(f"its certificate is refused: {cause}" if cause else "TLS failed") from None
        except (HTTPError, OSError):
            raise RequestError("it broke the connection") from None


def _pinning(flag: str, certificate: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.load_verify_locations(certificate)
    except OSError as error:
        raise MoteError(
            f"cannot use {certificate}: {error.strerror}. Give {flag}-ca a PEM certificate."
        ) from error
    return context
