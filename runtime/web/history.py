"""The routes that read the record."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from datetime import timedelta, timezone, tzinfo
from http import HTTPStatus
from typing import TypeVar

from aiohttp import web

from mote_edge.runtime.device.listing import nearest_examples
from mote_edge.runtime.stream.record.queries import CSV_HEADER, FIELDS, Filter, Query, as_csv, pages
from mote_edge.runtime.stream.record.summary import summarise
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.web.pictures import Pictures
from mote_edge.runtime.web.routes import Access, RefusedError, Reply, Route

_T = TypeVar("_T")
_AT_ONCE = 2
"""So many queries run together, and the others wait, so that they leave the frames a processor."""


class History:
    def __init__(self, shared: Shared, pictures: Pictures) -> None:
        self._shared, self._pictures = shared, pictures
        self._turns = asyncio.Semaphore(_AT_ONCE)

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/history", self._entries, Access.KEY),
            Route("GET", "/history/summary", self._summary, Access.KEY),
            Route("GET", "/teach/nearest/{id}", self._nearest),
        ]

    async def _entries(self, request: web.Request) -> Reply:
        chosen, zone = _asked(request, "format", "limit", "before")
        limit, before = (_whole_number(request, name) for name in ("limit", "before"))
        accepted = "csv" if "text/csv" in request.headers.get("Accept", "") else "json"
        if (kind := request.query.get("format", accepted)) not in ("csv", "json"):
            raise MoteError("format must be json or csv.")
        await self._run(self._shared.record.writer.flush)
        found = pages(self._shared.record.writer.reading, chosen, limit, before)

        def next_text() -> str:
            page = next(found, [])
            return as_csv(page, zone) if kind == "csv" else json.dumps(page)[1:-1]

        async def body(text: str) -> AsyncIterator[bytes]:
            yield CSV_HEADER.encode("utf-8-sig") if kind == "csv" else b"["
            while text:
                yield text.encode(errors="backslashreplace")
                if (text := await self._run(next_text)) and kind == "json":
                    yield b", "
            if kind == "json":
                yield b"]"

        headers = {"Content-Type": "application/json"}
        if kind == "csv":
            headers = {
                "Content-Type": "text/csv; charset=utf-8",
                "Content-Disposition": 'attachment; filename="history.csv"',
            }
        return web.Response(body=body(await self._run(next_text)), headers=headers)

    async def _summary(self, request: web.Request) -> Reply:
        chosen, zone = _asked(request)

        def summary() -> Json:
            self._shared.record.writer.flush()
            with self._shared.record.writer.reading() as connection:
                return summarise(Query(connection, chosen), zone)

        return await self._run(summary)

    async def _nearest(self, request: web.Request) -> Reply:
        def nearest() -> Json:
            (held,) = self._pictures.find([name := request.match_info["id"]])
            if not (entry := self._shared.record.entry(name)):
                raise RefusedError(HTTPStatus.NOT_FOUND, "nothing on record has that id")
            names = dict.fromkeys((*(label for label, _ in entry.top), entry.truth.label))
            with self._shared.model.borrow() as pipeline:
                return {"examples": nearest_examples(pipeline, held.photo().picture, list(names))}

        return await self._run(nearest)

    async def _run(self, work: Callable[[], _T]) -> _T:
        async with self._turns:
            try:
                return await asyncio.to_thread(work)
            except OSError as error:
                message = f"the record cannot be read: {error.strerror}."
                raise RefusedError(HTTPStatus.INSUFFICIENT_STORAGE, message) from error


def _asked(request: web.Request, *more: str) -> tuple[Filter, tzinfo | None]:
    """A misspelt field is refused, as it would otherwise choose everything."""
    if wrong := [name for name in request.query if name not in (*FIELDS, "offset", *more)]:
        raise MoteError(
            f'there is no field "{wrong[0][:40]}". There are {", ".join((*FIELDS, "offset", *more))}.'
        )
    zone = None
    if "offset" in request.query:
        try:
            zone = timezone(timedelta(minutes=int(request.query["offset"])))
        except (ValueError, OverflowError):
            raise MoteError("offset must be the minutes by which your time is ahead of UTC.") from None
    return Filter.parse({name: request.query[name] for name in FIELDS if request.query.get(name)}, zone), zone


def _whole_number(request: web.Request, name: str) -> int | None:
    if (text := request.query.get(name)) is not None and not (
        text.isdecimal() and len(text) < 19 and int(text)
    ):
        raise MoteError(f"{name} must be a whole number from 1.")
    return None if text is None else int(text)
