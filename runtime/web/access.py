"""What every route under /teach passes: the secret, a limit on waiting posts, and a full disk as an error."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from mote_edge.runtime.system.types import Json
from mote_edge.runtime.web.guard import RefusedError
from mote_edge.runtime.web.secret import Secret

_MOST_POSTS = 16
_Route = Callable[[web.Request], Awaitable[Json | bytes]]
"""Bytes are a JPEG."""


class TeachingAccess:
    """With no secret, every request is refused."""

    def __init__(self, secret: Secret | None) -> None:
        self._secret = secret
        self._posts = 0

    def get(self, path: str, route: _Route) -> web.RouteDef:
        return web.get(path, self._guarded(route))

    def post(self, path: str, route: _Route) -> web.RouteDef:
        return web.post(path, self._guarded(route))

    def _guarded(self, route: _Route) -> Handler:
        async def answer(request: web.Request) -> web.Response:
            if self._secret is None:
                raise RefusedError(HTTPStatus.FORBIDDEN, "teaching is off. Start the stream with --teach.")
            self._secret.check(request)
            posted = request.method == "POST"
            if posted and self._posts >= _MOST_POSTS:
                raise RefusedError(HTTPStatus.TOO_MANY_REQUESTS, f"{_MOST_POSTS} requests wait already.")
            self._posts += posted
            try:
                reply = await route(request)
            except OSError as error:
                message = f"the device cannot use its disk: {error.strerror}. Put that right, and try again."
                raise RefusedError(HTTPStatus.INSUFFICIENT_STORAGE, message) from error
            finally:
                self._posts -= posted
            if isinstance(reply, bytes):
                return web.Response(body=reply, content_type="image/jpeg")
            return web.json_response(reply)

        return answer
