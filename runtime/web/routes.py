"""How a route is declared, and how it refuses a request."""

from collections.abc import Awaitable, Callable
from enum import IntEnum
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

from aiohttp import web

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json

LARGEST_BODY = 32 << 20
Reply = web.Response | Json | list[Any] | bytes
"""A dict or a list is sent as JSON, and bytes as a JPEG."""


class Access(IntEnum):
    """How much a caller may do. Each level includes those before it."""

    ANYONE = 0
    KEY = 1
    """May look, and ask for labels."""
    KEY_SHOWN = 2
    """May give feedback too. On loopback, a caller who shows nothing has `KEY` but not this."""
    SECRET = 3
    """May change things too."""


class Route(NamedTuple):
    """One operation of openapi.yaml. Those under /teach, and /feedback, also need --teach."""

    method: Literal["GET", "POST"]
    path: str
    answer: Callable[[web.Request], Awaitable[Reply]]
    needs: Access = Access.SECRET
    key_field: str | None = None
    """The field of an uploaded form that may hold the key, for clients that can send no header."""
    largest: int = LARGEST_BODY
    """The most bytes that a request may bring."""


class Caller(NamedTuple):
    """What the guard found. A route reads it as `request[CALLER]`."""

    access: Access
    closed: bool
    """Whether this server asks for a key even to look."""


request_key: Callable[[str], Any] = getattr(web, "RequestKey", str)  # aiohttp has it from 3.14
CALLER = request_key("caller")


class RefusedError(MoteError):
    """A route raises this to answer with an error. Any other `MoteError` is a 400."""

    def __init__(self, status: HTTPStatus, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.status, self.fields = status, fields
