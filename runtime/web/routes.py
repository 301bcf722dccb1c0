"""How a route is declared, and how it refuses a request."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

from aiohttp import web

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json

Reply = web.Response | Json | list[Any] | bytes
"""A dict or a list is sent as JSON, and bytes as a JPEG."""


class Route(NamedTuple):
    """One operation of openapi.yaml. Those under /teach need --teach and the secret."""

    method: Literal["GET", "POST"]
    path: str
    answer: Callable[[web.Request], Awaitable[Reply]]


class RefusedError(MoteError):
    """A route raises this to answer with an error. Any other `MoteError` is a 400."""

    def __init__(self, status: HTTPStatus, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.status, self.fields = status, fields
