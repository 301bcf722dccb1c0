"""Pictures over HTTP, for the cameras that FFmpeg cannot read.

It takes an address that ends in .jpg for a pattern of files, needs their length, and knows only MD5 Digest.
"""

import hashlib
import re
import ssl
import string
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib import request
from urllib.parse import quote, unquote, urlsplit

from mote_edge.runtime.data.images import decode_image
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.system.errors import UnreadableImageError
from mote_edge.runtime.system.types import Picture

SNAPSHOT_S = 0.1
"""The least time between two requests to an address that gives one picture."""
LARGEST_PICTURE = 64 << 20
_HASHES = {"MD5": "md5", "SHA": "sha1", "SHA-256": "sha256", "SHA-512": "sha512", "SHA-512-256": "sha512_256"}


def names_a_picture(address: str) -> bool:
    return bool(re.search(r"\.(jpe?g|png|bmp|webp)($|[?&#;])", address, re.IGNORECASE))


class WebCamera:
    """An address that gives one picture for each request, or Motion JPEG."""

    def __init__(self, settings: SourceSettings, advice: str) -> None:
        self._address, self._timeout, self.advice = settings.address, settings.timeout, advice
        self._tls = ssl.create_default_context()  # for redirects: an https:// source comes through a tunnel

    def open(self) -> "_Capture":
        return _Capture(self._pictures())

    def _pictures(self) -> Generator[bytes]:
        with suppress(OSError, HTTPException, ValueError):  # their words may hold the password
            while True:
                start = time.monotonic()
                with self._get() as reply:
                    if reply.headers.get_content_maintype() == "multipart":
                        yield from self._parts(reply)
                        return
                    data = b"".join(self._bounded(reply.read1))
                    if reply.length:  # cut short, and half of a JPEG decodes
                        return
                yield data
                time.sleep(max(0, start + SNAPSHOT_S - time.monotonic()))

    def _get(self) -> Any:
        parts = urlsplit(self._address)
        host = parts.netloc.rpartition("@")[2]
        url = quote(parts._replace(netloc=host, fragment="").geturl(), safe=string.punctuation)
        logins = request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username is not None:  # for this host alone, wherever it redirects
            logins.add_password(None, host, unquote(parts.username), unquote(parts.password or ""))
        handlers = (
            _Digest(logins),
            request.HTTPBasicAuthHandler(logins),
            request.HTTPSHandler(context=self._tls),
        )
        return request.build_opener(*handlers).open(url, timeout=self._timeout)

    def _parts(self, reply: HTTPResponse) -> Iterator[bytes]:
        boundary = (reply.headers.get_boundary() or "").strip("-").encode("latin-1")
        while True:
            part = bytearray()
            for line in self._bounded(reply.readline):
                if line.rstrip().endswith(b"--" + boundary):
                    break
                part += line
            else:
                return
            if (start := part.find(b"\xff\xd8")) >= 0:
                yield bytes(part[start:] + line)  # the boundary need not start a line

    def _bounded(self, read: Callable[[int], bytes]) -> Iterator[bytes]:
        """Read on, within one picture's limits of size and time."""
        size, deadline = 0, time.monotonic() + self._timeout
        while chunk := read(1 << 16):
            size += len(chunk)
            if size > LARGEST_PICTURE or time.monotonic() > deadline:
                raise TimeoutError
            yield chunk


class _Capture:
    """The part of `cv2.VideoCapture` that a live source uses."""

    def __init__(self, pictures: Generator[bytes]) -> None:
        self._pictures = pictures
        self._first = self._next()

    def isOpened(self) -> bool:
        return self._first is not None

    def read(self) -> tuple[bool, Picture | None]:
        picture = self._next() if self._first is None else self._first
        self._first = None
        return picture is not None, picture

    def get(self, _: int, /) -> float:
        return 0

    def release(self) -> None:
        self._pictures.close()

    def _next(self) -> Picture | None:
        try:
            return decode_image(next(self._pictures, b""), Path("snapshot"))
        except UnreadableImageError:
            return None


class _Digest(request.HTTPDigestAuthHandler):
    """Python's own knows SHA-256 only from 3.14, reads only the first challenge, and tries six times."""

    def get_algorithm_impls(self, algorithm: str) -> tuple[Callable[[str], str], Callable[[str, str], str]]:
        def digest(text: str) -> str:
            return hashlib.new(_HASHES[algorithm.upper()], text.encode()).hexdigest()

        return digest, lambda secret, data: digest(f"{secret}:{data}")

    def http_error_401(self, req: request.Request, fp: Any, code: int, msg: str, headers: Any) -> Any:
        for challenge in headers.get_all("WWW-Authenticate", ()):
            if challenge.lower().startswith("digest ") and not req.has_header("Authorization"):
                with suppress(KeyError):  # an algorithm that is not listed
                    # Python would take the space in "auth-int, auth" for part of a name.
                    return self.retry_http_digest_auth(req, re.sub(r", +auth\b", ",auth", challenge))
        return None
