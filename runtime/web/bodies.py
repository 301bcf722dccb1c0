"""Reading a request's body, within limits of size and time."""

import asyncio
import errno
import os
import shutil
from collections.abc import Awaitable
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.routes import LARGEST_BODY, RefusedError

_T = TypeVar("_T")

BODY_WITHIN_S = 30.0
_UNITS = {30: "GiB", 20: "MiB", 10: "KiB", 0: "bytes"}


def too_large(limit: int) -> RefusedError:
    size = next(f"{limit >> bits} {unit}" for bits, unit in _UNITS.items() if limit >> bits)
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


async def save_body(request: web.Request, path: Path, limit: int) -> None:
    """Write a body that may be too large for the memory. It may take any time, as long as it keeps coming."""
    if (request.content_length or 0) > shutil.disk_usage(path.parent).free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with path.open("wb") as file:
        while chunk := await in_time(request.content.readany()):
            if file.tell() + len(chunk) > limit:
                raise too_large(limit)
            await asyncio.to_thread(file.write, chunk)


async def in_time(reading: Awaitable[_T]) -> _T:
    """Wait for a body to be read, and give a clear refusal if it is slow or malformed."""
    try:
        return await asyncio.wait_for(reading, BODY_WITHIN_S)
    except asyncio.TimeoutError:
        raise RefusedError(HTTPStatus.REQUEST_TIMEOUT, f"the body took over {BODY_WITHIN_S:g} s.") from None
    except (ValueError, RuntimeError, AssertionError, HttpProcessingError, web.RequestPayloadError, OSError):
        raise MoteError("the body is cut short, or is not of the type that Content-Type says.") from None
