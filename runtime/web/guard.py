"""Who is answered. Every request passes here: its host and origin, its secret or key, and its rate."""

import logging
import re
import socket
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from mote_edge.runtime.stream.model import NotReadyError
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.bodies import too_large
from mote_edge.runtime.web.routes import CALLER, Access, Caller, RefusedError, Reply, Route
from mote_edge.runtime.web.secret import Secrets
from mote_edge.runtime.web.uploads import read_form

log = logging.getLogger(__name__)

POSTS_A_SECOND = 500
MOST_WAITING = 16
_LOCAL_NAME = re.compile(r"([\w.-]+\.)?localhost|[\d.]+|[\da-f.]*:[\da-f:.]*")
_PRIVATE_DOMAINS = ("local", "lan", "localdomain", "home.arpa", "internal")
"""No web site can have a name in one of these."""


def machine_names() -> set[str]:
    """Give the names that this machine goes by on its own network."""
    name = socket.gethostname()
    short = name.partition(".")[0]
    return {name, short, *(f"{short}.{domain}" for domain in _PRIVATE_DOMAINS)}


class Guard:
    """The server answers to localhost, numbers, its `own` names and the user's `hosts`.

    Pages of the `hosts` may post too, as a proxy may have changed the request's Host.
    """

    def __init__(
        self, secrets: Secrets, own: Collection[str], hosts: Collection[str], *, teach: bool
    ) -> None:
        self._secrets, self._teach = secrets, teach
        self._origins, self._hosts = set(map(_name, hosts)), set(map(_name, (*own, *hosts)))
        self._allowance, self._counted_at = float(POSTS_A_SECOND), time.monotonic()
        self._waiting = Counter[str]()
        self._warned = False

    async def answer(self, request: web.Request, route: Route | None) -> web.Response:
        """Check a request, run its route if it has one, and give any error as JSON."""
        try:
            reply = _response(await self._admit(request, route))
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

    async def _admit(self, request: web.Request, route: Route | None) -> Reply:
        self._check_site(request)
        access = await self._access(request, route)
        self._require(access, route.needs if route else Access.KEY)
        if route is None:
            raise request.match_info.http_exception or web.HTTPNotFound
        request[CALLER] = Caller(access, self._secrets.is_closed_to(request.remote))
        if request.method == "POST":
            self._count_post(request, route)
        return await (
            self._teaching(request, route)
            if route.path.startswith(("/teach", "/feedback"))
            else route.answer(request)
        )

    def _check_site(self, request: web.Request) -> None:
        host = request.headers.get("Host", "localhost")
        # Or a web site could point a name of its own at this machine, and watch the camera.
        if not ((name := _name(host)) in self._hosts or _LOCAL_NAME.fullmatch(name)):
            advice = "ask for localhost or the device's numeric address, or give this name to --http-host"
            raise RefusedError(HTTPStatus.FORBIDDEN, advice)
        origin = request.headers.get("Origin", f"//{host}").partition("//")[2]
        foreign = origin.lower() != host.lower() and _name(origin) not in self._origins
        if foreign and request.method not in ("GET", "HEAD"):
            raise RefusedError(
                HTTPStatus.FORBIDDEN, "a page of another site may not post here. See --http-host"
            )

    async def _access(self, request: web.Request, route: Route | None) -> Access:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        access = self._secrets.access(token if scheme.lower() == "bearer" else "", request.remote)
        if (
            route
            and route.key_field
            and access < route.needs
            and request.content_type == "multipart/form-data"
        ):
            with self._queued("unchecked forms"), suppress(MoteError):  # a stranger is told no more than 401
                _, fields = await read_form(request)
                access = self._secrets.access(fields.get(route.key_field, ""))
            if access < route.needs and not self._warned:  # Frigate takes a refusal for an empty picture
                self._warned = True
                log.warning(
                    "%s was refused %s. Give it the key as %s", request.remote, route.path, route.key_field
                )
        return access

    def _require(self, access: Access, needed: Access) -> None:
        if access >= needed:
            return
        if access is Access.KEY_SHOWN:
            raise RefusedError(
                HTTPStatus.FORBIDDEN, "the key may only look, ask and give feedback. This needs the secret."
            )
        wanted = "secret" if needed is Access.SECRET else "key or secret"
        raise RefusedError(
            HTTPStatus.UNAUTHORIZED,
            f"send the device's {wanted}, as `Authorization: Bearer ...`. "
            "The stream says at its start where it is kept.",
        )

    def _count_post(self, request: web.Request, route: Route) -> None:
        if (request.content_length or 0) > route.largest:
            raise too_large(route.largest)
        now = time.monotonic()
        earned = (now - self._counted_at) * POSTS_A_SECOND
        self._allowance, self._counted_at = min(POSTS_A_SECOND, self._allowance + earned), now
        if self._allowance < 1:
            raise RefusedError(
                HTTPStatus.TOO_MANY_REQUESTS, f"send at most {POSTS_A_SECOND} requests a second."
            )
        self._allowance -= 1

    async def _teaching(self, request: web.Request, route: Route) -> Reply:
        if not self._teach:
            raise RefusedError(HTTPStatus.FORBIDDEN, "teaching is off. Start the stream with --teach.")
        try:
            slow = request.method == "POST" and route.path.startswith("/teach")
            with self._queued("changes") if slow else nullcontext():
                return await route.answer(request)
        except OSError as error:
            message = f"the device cannot use its disk: {error.strerror}. Put that right, and try again."
            raise RefusedError(HTTPStatus.INSUFFICIENT_STORAGE, message) from error

    @contextmanager
    def _queued(self, kind: str) -> Iterator[None]:
        """Limit how many requests of one kind are in hand, as each may hold a large body."""
        if self._waiting[kind] >= MOST_WAITING:
            raise RefusedError(HTTPStatus.TOO_MANY_REQUESTS, f"{MOST_WAITING} requests wait already.")
        self._waiting[kind] += 1
        try:
            yield
        finally:
            self._waiting[kind] -= 1


def _response(reply: Reply) -> web.Response:
    if isinstance(reply, bytes):
        return web.Response(body=reply, content_type="image/jpeg")
    return reply if isinstance(reply, web.Response) else web.json_response(reply)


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
