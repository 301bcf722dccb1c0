"""What every request passes: its host and origin, its size and rate, and errors as JSON."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Collection
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from mote_edge.runtime.stream.model import NotReadyError
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.routes import RefusedError, Reply, Route
from mote_edge.runtime.web.secret import Secret

log = logging.getLogger(__name__)
_T = TypeVar("_T")

LARGEST_BODY = 32 << 20
POSTS_A_SECOND = 500
BODY_WITHIN_S = 30.0
_MOST_CHANGES = 16
_LOCAL_NAME = re.compile(r"([\w.-]+\.)?localhost|[\d.]+|[\da-f.]*:[\da-f:.]*")


def too_large(limit: int) -> RefusedError:
    size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
    return RefusedError(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the request is over {size}. Send a smaller one."
    )


async def read_body(request: web.Request, limit: int = LARGEST_BODY) -> bytes:
    async def read() -> bytes:
        body = bytearray()
        async for chunk in request.content.iter_any():
            body += chunk
            if len(body) > limit:
                raise too_large(limit)
        return bytes(body)

    return await in_time(read())


async def in_time(reading: Awaitable[_T]) -> _T:
    """Read a body, however it is parsed."""
    try:
        return await asyncio.wait_for(reading, BODY_WITHIN_S)
    except asyncio.TimeoutError:
        raise RefusedError(HTTPStatus.REQUEST_TIMEOUT, f"the body took over {BODY_WITHIN_S:g} s.") from None
    except (ValueError, RuntimeError, AssertionError, HttpProcessingError, web.RequestPayloadError, OSError):
        raise MoteError("the body is cut short, or is not of the type that Content-Type says.") from None


class Guard:
    """`hosts` are the names that the server answers to, beside localhost and numbers. None allows any.

    With no `secret`, teaching is off.
    """

    def __init__(self, hosts: Collection[str] | None, secret: Secret | None) -> None:
        self._secret, self._changes = secret, 0
        self._hosts = None if hosts is None else set(map(_name, hosts))
        self._allowance, self._counted_at = float(POSTS_A_SECOND), time.monotonic()

    async def answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._check(request)
            reply = await handler(request)
        except RefusedError as error:
            reply = _error(request, error.status, str(error), error.fields)
        except MoteError as error:
            reply = _error(request, 503 if isinstance(error, NotReadyError) else 400, str(error))
        except web.HTTPException as error:
            reply = _error(request, error.status, f"{error.reason.lower()}. /openapi.yaml lists the routes.")
            if allowed := error.headers.get("Allow"):
                reply.headers["Allow"] = allowed
        except Exception as error:  # whatever it is, the next request is served
            log.warning("a request to %a failed: %r", request.path, error)
            reply = _error(request, 500, "the request failed. The stream's messages say why.")
        if reply.status == HTTPStatus.TOO_MANY_REQUESTS:
            reply.headers["Retry-After"] = "1"
        if reply.status == HTTPStatus.UNAUTHORIZED:
            reply.headers["WWW-Authenticate"] = "Bearer"
        if reply.content_type == "application/json":
            reply.charset = None  # JSON defines none, and a small client may compare the whole header
        reply.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
        return reply

    async def serve(self, route: Route, request: web.Request) -> web.Response:
        reply = await (
            self._teach(route, request) if route.path.startswith("/teach") else route.answer(request)
        )
        if isinstance(reply, bytes):
            return web.Response(body=reply, content_type="image/jpeg")
        return reply if isinstance(reply, web.Response) else web.json_response(reply)

    async def _teach(self, route: Route, request: web.Request) -> Reply:
        if self._secret is None:
            raise RefusedError(HTTPStatus.FORBIDDEN, "teaching is off. Start the stream with --teach.")
        self._secret.check(request)
        posted = request.method == "POST"
        if posted and self._changes >= _MOST_CHANGES:
            raise RefusedError(HTTPStatus.TOO_MANY_REQUESTS, f"{_MOST_CHANGES} requests wait already.")
        self._changes += posted
        try:
            return await route.answer(request)
        except OSError as error:
            message = f"the device cannot use its disk: {error.strerror}. Put that right, and try again."
            raise RefusedError(HTTPStatus.INSUFFICIENT_STORAGE, message) from error
        finally:
            self._changes -= posted

    def _check(self, request: web.Request) -> None:
        host = request.headers.get("Host", "localhost")
        # Or a web site could point a name of its own at this machine, and watch the camera.
        if not (self._hosts is None or (name := _name(host)) in self._hosts or _LOCAL_NAME.fullmatch(name)):
            advice = "ask for localhost or 127.0.0.1, or give this name to --http-host"
            raise RefusedError(HTTPStatus.FORBIDDEN, advice)
        if request.method in ("GET", "HEAD"):
            return
        origin = request.headers.get("Origin", f"//{host}").partition("//")[2]
        if origin.lower() != host.lower() and _name(origin) not in (self._hosts or ()):
            raise RefusedError(
                HTTPStatus.FORBIDDEN, "a page of another site may not post here. See --http-host"
            )
        if (request.content_length or 0) > LARGEST_BODY:
            raise too_large(LARGEST_BODY)
        now = time.monotonic()
        earned = (now - self._counted_at) * POSTS_A_SECOND
        self._allowance, self._counted_at = min(POSTS_A_SECOND, self._allowance + earned), now
        if self._allowance < 1:
            raise RefusedError(
                HTTPStatus.TOO_MANY_REQUESTS, f"send at most {POSTS_A_SECOND} requests a second."
            )
        self._allowance -= 1


def _name(host: str) -> str:
    try:
        return (urlsplit(f"//{host}").hostname or "?").rstrip(".")
    except ValueError:
        return "?"


def _error(
    request: web.Request, status: int, message: str, fields: dict[str, Any] | None = None
) -> web.Response:
    deepstack = {"success": False} if request.path.startswith("/v1/") else {}
    return web.json_response({**deepstack, "error": message, **(fields or {})}, status=status)
