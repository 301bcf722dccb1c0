"""The live page. However many are open, they share a small budget of the processor."""

import asyncio
import json
import time
from collections.abc import Sequence
from http import HTTPStatus
from importlib import resources
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cv2
from aiohttp import FormData, web

from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.heads.find.found import Found
from mote_edge.runtime.heads.inspect.heat import draw_inspection
from mote_edge.runtime.heads.inspect.inspection import Inspection
from mote_edge.runtime.integrations.drawing import scaled
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.stream.views import View
from mote_edge.runtime.web.routes import CALLER, Access, RefusedError, Reply, Route
from mote_edge.runtime.web.settings import Site
from mote_edge.runtime.web.status import views_asked

_LONGEST_SIDE = 800
_REFRESHES_A_SECOND = 20
"""How often all open pages together may refresh one view."""
_CROWD, _CROWD_SLOWING = 8, 3
"""With more pages than this in the queue, all together refresh this many times less often."""
_LONGEST_WAIT_S = 2.0
"""The longest that a reply is held back, as after 3 s a page warns. The page itself waits out the rest."""
_LONGEST_TURN_S = 10.0
_REST = 25
"""A picture is reused for this many times as long as it took to draw, or for half a page's wait."""
_RECENT = 12
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_POLICY = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'"


class _Drawn(NamedTuple):
    jpeg: bytes
    objects: Sequence[Found]
    reused_until: float


class Page:
    def __init__(self, shared: Shared, site: Site | None = None, *, teach: bool = False) -> None:
        self._shared, self._site, self._teach = shared, site, teach
        files = resources.files(__package__).joinpath("static").iterdir()
        self._files = {each.name: each.read_bytes() for each in files if _suffix(each.name) in _TYPES}
        self._next_refresh = 0.0
        self._pictures: WeakKeyDictionary[View, _Drawn] = WeakKeyDictionary()
        self._drawing = asyncio.Lock()

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/", self._file, Access.ANYONE),
            Route("GET", "/page/files/{file}", self._file, Access.ANYONE),
            Route("GET", "/page/state", self._state, Access.KEY),
            Route("GET", "/page/recent", self._recent, Access.KEY),
            Route("GET", "/page/frame", self._picture, Access.KEY),
        ]

    async def _file(self, request: web.Request) -> Reply:
        if (name := request.match_info.get("file", "index.html")) not in self._files:
            raise web.HTTPNotFound
        # Or another site could lay its own page over the buttons.
        policy = f"{_POLICY}; frame-ancestors 'self'" if self._teach else _POLICY
        return web.Response(
            body=self._files[name],
            content_type=_TYPES[_suffix(name)],
            charset="utf-8",
            headers={"Content-Security-Policy": policy},
        )

    async def _state(self, request: web.Request) -> Reply:
        """All that a page asks again and again. The rest it asks when `version` or `sequence` changes."""
        now, boards = time.monotonic(), self._shared.boards.values()
        turn = min(max(0, self._next_refresh - now), _LONGEST_TURN_S)
        wait, step = min(turn, _LONGEST_WAIT_S), max(1, len(boards)) / _REFRESHES_A_SECOND
        self._next_refresh = now + turn + (step * _CROWD_SLOWING if turn > _CROWD * step else step)
        await asyncio.sleep(wait)
        caller, serving = request[CALLER], self._shared.model.serving
        pipeline = serving.pipeline if serving else None
        finds, inspects = bool(pipeline and pipeline.finds), self._shared.model.inspects  # in the whole frame
        preprocessing = pipeline.bundle.preprocessing if pipeline and not (finds or inspects) else None
        return {
            "views": [
                {**board.card(), **_geometry(board.shown, preprocessing), **self._totals(board.view)}
                for board in boards
            ],
            "rest": turn - wait,
            "find": finds,
            "inspect": inspects,
            "fault": self._shared.model.fault,
            "store_fault": self._shared.model.store_fault,
            "problems": self._shared.problems.present,
            "device": self._shared.record.device,
            "closed": caller.closed,
            "may_change": caller.access is Access.SECRET,
            "teach": self._teach and (caller.access is Access.SECRET or not caller.closed),
            "version": pipeline and pipeline.version,
            "settings": self._site and self._site.version,
            "sequence": self._shared.record.sequence,
        }

    def _totals(self, view: View) -> dict[str, Any]:
        totals = self._shared.totals
        return {"totals": totals.record(view.name)} if view.name in totals.counting else {}

    async def _recent(self, _: web.Request) -> Reply:
        return self._shared.record.pictured(_RECENT)

    async def _picture(self, request: web.Request) -> Reply:
        """With `objects` it is a form that has them too, as boxes of a later frame would miss what moves."""
        drawn = await self._drawn(views_asked(request, self._shared)[0])
        if "objects" not in request.query:
            return drawn.jpeg
        form = FormData({"objects": json.dumps([each.as_json() for each in drawn.objects])})
        form.add_field("picture", drawn.jpeg, content_type="image/jpeg", filename="frame.jpg")
        return web.Response(body=form())

    async def _drawn(self, view: View) -> _Drawn:
        async with self._drawing:
            frame, objects, parts = self._shared.boards[view].shown_with_findings()
            if not frame:
                self._pictures.pop(view, None)
                raise RefusedError(HTTPStatus.NOT_FOUND, "the source gives no frames")
            if view not in self._pictures or time.monotonic() > self._pictures[view].reused_until:
                data, seconds = await asyncio.to_thread(_draw, frame, parts)
                now = time.monotonic()
                rest = max(_REST * seconds * len(self._shared.views), (self._next_refresh - now) / 2)
                self._pictures[view] = _Drawn(data, objects, now + rest)
            return self._pictures[view]


def _suffix(name: str) -> str:
    return name.rpartition(".")[2]


def _geometry(frame: Frame | None, preprocessing: Preprocessing | None) -> dict[str, Any]:
    """Give a frame's size, and the box that the model sees, in its pixels."""
    if frame is None:
        return {"size": None, "box": None}
    height, width = frame.picture.shape[:2]
    box = frame.roi or (0, 0, width, height)
    if frame.roi is None and preprocessing and preprocessing.framing != "whole":
        side = max(1, round(min(height, width) * preprocessing.kept_fraction))
        left, top = (width - side) // 2, (height - side) // 2
        box = left, top, left + side, top + side
    return {"size": (width, height), "box": box}


def _draw(frame: Frame, parts: Sequence[Inspection]) -> tuple[bytes, float]:
    start = time.thread_time()
    picture = scaled(frame, _LONGEST_SIDE)
    for part in parts:
        draw_inspection(picture, part, picture.shape[1] / frame.picture.shape[1])
    data = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
    return data, time.thread_time() - start
