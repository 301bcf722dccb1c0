"""Requests to another program's server, whose address may be a secret."""

import ssl
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import httpx2

from mote_edge.runtime.system.certificates import pinning
from mote_edge.runtime.system.errors import MoteError, first_cause

TIMEOUT_S = 10.0
_LARGEST_REPLY = 32 << 20
_ADVICE = "To trust an authority of your own, name its file in SSL_CERT_FILE."


class Reply(NamedTuple):
    status: int
    headers: httpx2.Headers
    body: bytes


class RequestError(Exception):
    """Its message holds no part of the address."""


class HttpClient:
    """Uses no proxy and follows no redirect, so that a login goes only where it was meant to."""

    def __init__(self, flag: str, url: str, pinned: Path | None = None, advice: str = _ADVICE) -> None:
        """`pinned` is the server's own certificate. `advice` says what to do if one is refused."""
        self._advice = advice
        address = httpx2.URL()
        with suppress(httpx2.InvalidURL, UnicodeError):
            address = httpx2.URL(url.strip())
        if not (address.scheme in ("http", "https") and address.raw_host and (address.port or 0) < 1 << 16):
            raise MoteError(f"{flag} must be an address that begins with http:// or https://.")
        if pinned and address.scheme != "https":
            raise MoteError(f"{flag}-ca is for TLS. Begin {flag} with https://.")
        self.host, self._url = address.netloc.decode(), str(address)
        self.has_login = bool(address.userinfo)
        self.headers = {"User-Agent": "mote-edge", "Content-Type": "application/json", "Connection": "close"}
        tls = pinning(f"{flag}-ca", pinned) if pinned else ssl.create_default_context()
        self._client = httpx2.Client(verify=tls, timeout=TIMEOUT_S, trust_env=False)

    def request(self, method: str, path: str = "", body: str | None = None) -> Reply:
        """A body is JSON."""
        url = self._url.rstrip("/") + path if path else self._url
        # A token takes the place of a login in the address.
        login = httpx2.Auth() if "Authorization" in self.headers else None
        try:
            with self._client.stream(method, url, content=body, headers=self.headers, auth=login) as reply:
                return Reply(reply.status_code, reply.headers, next(reply.iter_bytes(_LARGEST_REPLY), b""))
        except httpx2.TimeoutException:
            raise RequestError(f"it did not answer within {TIMEOUT_S:g} s") from None
        except (httpx2.ConnectError, UnicodeError) as error:
            cause = first_cause(error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise RequestError(
                    f"its certificate is refused: {cause.verify_message}. {self._advice}"
                ) from None
            raise RequestError(f"cannot reach it: {getattr(cause, 'strerror', 'no such host')}") from None
        except httpx2.HTTPError:
            raise RequestError("it broke the connection") from None
