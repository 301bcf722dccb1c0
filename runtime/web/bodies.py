"""Reading a request's body, within limits of size and time."""

import asyncio
from collections.abc import Awaitable
from http import HTTPStatus
from typing import TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.routes import RefusedError

_T = TypeVar("_T")

LARGEST_BODY = 32 << 20
BODY_WITHIN_S = 30.0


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
    """Wait for a body to be read, and give a clear refusal if it is slow or malformed."""
    try:
        return await asyncio.wait_for(reading, BODY_WITHIN_S)
    except asyncio.TimeoutError:
        raise RefusedError(HTTPStatus.REQUEST_TIMEOUT, f"the body took over {BODY_WITHIN_S:g} s.") from None
    except (ValueError, RuntimeError, AssertionError, HttpProcessingError, web.RequestPayloadError, OSError):
        raise MoteError("the body is cut short, or is not of the type that Content-Type says.") from None
