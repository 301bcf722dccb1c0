"""The routes that hold pictures for teaching, show them, and group those for review."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path
from typing import Any

from aiohttp import web

from mote_edge.runtime.data.images import decode_image, kept_picture
from mote_edge.runtime.data.sharpness import BLURRED, sharpness
from mote_edge.runtime.device.held import Held, HeldPictures, repeats
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.stream.model import NotReadyError
from mote_edge.runtime.stream.output import Output, as_utf_8
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.teaching.review import MOST_PICTURES, Review
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Picture
from mote_edge.runtime.web.fields import Fields
from mote_edge.runtime.web.routes import RefusedError, Route
from mote_edge.runtime.web.status import views_asked
from mote_edge.runtime.web.uploads import read_upload
from mote_edge.runtime.web.worker import Worker

_MOST_HELD = 500


class Pictures(Output):
    name = "held pictures"

    def __init__(self, shared: Shared, review: Review) -> None:
        self._shared, self._review = shared, review
        self.held = HeldPictures(shared.model.store, "held", _MOST_HELD)
        self._reviewer, self._taker = Worker("review"), Worker("holding")

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/teach/frame", self._frame),
            Route("POST", "/teach/pictures", self._upload),
            Route("GET", "/teach/pictures/{id}", self._picture),
            Route("POST", "/teach/objects", self._objects),
            Route("GET", "/teach/review", self._groups),
            Route("POST", "/teach/dismiss", self._dismiss),
            Route("POST", "/teach/dismiss/undo", self._recall),
        ]

    def close(self) -> None:
        self._reviewer.close()
        self._taker.close()

    def reload(self) -> None:
        self.held.reload()
        self._review.reload()

    async def _frame(self, request: web.Request) -> dict[str, Any]:
        """Hold what a view shows now, or what an event labelled."""
        fields = await Fields.read(request, "event", "unlike")
        unlike = fields.optional("unlike", list)
        others = None if unlike is None else self.find(unlike)
        if (name := fields.optional("event", str)) is not None:
            if not (jpeg := await self._taker.run(lambda: self._shared.record.picture(name))):
                raise RefusedError(HTTPStatus.NOT_FOUND, "nothing on record has that id and a picture")
            return await self._taker.run(lambda: self._hold(decode_image(jpeg, Path("the event")), others))
        if not (frame := self._shared.boards[views_asked(request, self._shared)[0]].shown):
            raise NotReadyError("the source gives no frames.")
        return await self._taker.run(lambda: self._hold(frame.region, others))

    async def _upload(self, request: web.Request) -> dict[str, Any]:
        upload = await read_upload(request)
        return await self._taker.run(lambda: self._hold(upload.picture(), None))

    def _hold(self, picture: Picture, unlike: Sequence[Held] | None) -> dict[str, Any]:
        held = Held.of(picture, self._pipeline().bundle.preprocessing)
        if unlike is not None and repeats(held.signature, [each.signature for each in unlike]):
            return {"picture": None, "reason": "repeated"}
        if unlike is not None and sharpness(picture) < BLURRED:
            return {"picture": None, "reason": "blurred"}
        self.held.add(held)
        return {"picture": held.id, "reason": None}

    def _recorded(self, name: str) -> Held | None:
        record = self._shared.record
        if (entry := record.entry(name)) and (
            picture := kept_picture(jpeg := record.jpeg(entry))
        ) is not None:
            held = Held.of(
                picture, self._pipeline().bundle.preprocessing, as_utf_8(entry.camera), jpeg or b""
            )
            return replace(held, id=name)
        return None

    def find(self, names: Sequence[str]) -> tuple[Held, ...]:
        """Each is a held picture, one in the review, or an entry of the record, for which it may wait."""
        if len(names) > MOST_PICTURES:
            raise MoteError(f"give at most {MOST_PICTURES} pictures at once.")
        found = {
            name: self.held.get(name) or self._review.get(name) or self._recorded(name) for name in names
        }
        if gone := [name for name, held in found.items() if held is None]:
            message = "some of the pictures are no longer held. Take them again."
            raise RefusedError(HTTPStatus.NOT_FOUND, message, pictures=gone)
        return tuple(filter(None, found.values()))

    async def _picture(self, request: web.Request) -> bytes:
        name = request.match_info["id"]
        if held := self.held.get(name) or self._review.get(name):
            return held.jpeg
        if jpeg := await asyncio.to_thread(self._shared.record.picture, name):
            return jpeg
        if not (jpeg := await asyncio.to_thread(self._pipeline().store.jpeg_of, name)):
            raise RefusedError(HTTPStatus.NOT_FOUND, "no picture has that id")
        return jpeg

    async def _groups(self, _: web.Request) -> dict[str, Any]:
        with self._shared.model.borrow() as pipeline:
            groups, waiting = await self._reviewer.run(lambda: self._review.groups(pipeline))
        records = [
            {
                "pictures": [{"id": each.id, "source": each.source, "time": each.time} for each in entries],
                "guesses": guesses,
                "feedback": claim
                and {"label": claim.label, "answer": next(iter(claim.offers), None), "new": claim.new},
            }
            for entries, guesses, claim in groups
        ]
        return {"groups": records, "waiting": waiting}

    async def _dismiss(self, request: web.Request) -> dict[str, Any]:
        fields = await Fields.read(request, "pictures")
        names = fields.required("pictures", list)
        return {"dismissed": await self._taker.run(lambda: self._review.dismiss(names))}

    async def _recall(self, request: web.Request) -> dict[str, Any]:
        names = (await Fields.read(request, "pictures")).required("pictures", list)
        return {"recalled": await self._taker.run(lambda: self._review.recall(names))}

    async def _objects(self, request: web.Request) -> dict[str, Any]:
        (held,) = self.find([(await Fields.read(request, "picture")).required("picture", str)])

        def find() -> dict[str, Any]:
            with self._shared.model.borrow() as pipeline:
                objects = things_in(pipeline, picture := held.photo().picture)
            return {"size": picture.shape[1::-1], "objects": [each.as_json() for each in objects]}

        return await self._reviewer.run(find)

    def _pipeline(self) -> Pipeline:
        return self._shared.model.running().pipeline


def things_in(pipeline: Pipeline, picture: Picture) -> Objects:
    finding = pipeline.finding()
    return finding.find(picture) if finding.finder else Objects()
