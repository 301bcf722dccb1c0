"""The live page. However many are open, they share a small budget of the processor."""

import asyncio
import time
from http import HTTPStatus
from importlib import resources

import cv2
from aiohttp import web

from mote_edge.runtime.stream.outputs.drawing import preview
from mote_edge.runtime.stream.outputs.web.guard import RefusedError
from mote_edge.runtime.stream.outputs.web.status import views_asked
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.stream.views import View

_LONGEST_SIDE = 800
_REFRESHES_A_SECOND = 20
"""Of one view, by all pages together."""
_LONGEST_WAIT_S = 2.0
"""A page gives up after three."""
_REST = 25
"""A picture is reused for this many times as long as it took to draw, or for half a page's wait."""


class Page:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._html = resources.files(__package__).joinpath("live.html").read_text(encoding="utf-8")
        self._next_refresh = 0.0
        self._pictures: dict[View, tuple[bytes, float]] = {}
        self._drawing = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._page),
            web.get("/page/status", self._status),
            web.get("/page/picture", self._picture),
        ]

    async def _page(self, _: web.Request) -> web.Response:
        return web.Response(text=self._html, content_type="text/html")

    async def _status(self, _: web.Request) -> web.Response:
        now, boards = time.monotonic(), self._shared.boards.values()
        wait = min(max(0, self._next_refresh - now), _LONGEST_WAIT_S)
        self._next_refresh = now + wait + len(boards) / _REFRESHES_A_SECOND
        await asyncio.sleep(wait)
        return web.json_response([board.status() for board in boards])

    async def _picture(self, request: web.Request) -> web.Response:
        view = views_asked(request, self._shared)[0]
        async with self._drawing:
            if not (frame := self._shared.boards[view].frame):
                self._pictures.pop(view, None)
                raise RefusedError(HTTPStatus.NOT_FOUND, "the source gives no frames")
            if view not in self._pictures or time.monotonic() > self._pictures[view][1]:
                data, seconds = await asyncio.to_thread(_draw, frame)
                now = time.monotonic()
                rest = max(_REST * seconds * len(self._shared.views), (self._next_refresh - now) / 2)
                self._pictures[view] = data, now + rest
            return web.Response(body=self._pictures[view][0], content_type="image/jpeg")


def _draw(frame: Frame) -> tuple[bytes, float]:
    start = time.thread_time()
    data = cv2.imencode(".jpg", preview(frame, _LONGEST_SIDE), [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
    return data, time.thread_time() - start
