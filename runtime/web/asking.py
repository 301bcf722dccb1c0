"""The routes that ask for a label: of a picture that is sent, or of the camera's next frame."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import asdict
from http import HTTPStatus

from aiohttp import web

from mote_edge.runtime.heads.find.found import Found
from mote_edge.runtime.stream.model import NotReadyError
from mote_edge.runtime.stream.output import Output, SentPicture
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.views import NoSuchViewError
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.fields import read_json
from mote_edge.runtime.web.routes import Access, RefusedError, Reply, Route
from mote_edge.runtime.web.status import not_found
from mote_edge.runtime.web.uploads import Upload, read_upload
from mote_edge.runtime.web.worker import Worker

MOST_UPLOADS = 16
MOST_DETECTIONS = 20
"""Frigate's DeepStack plugin fails on more. It stops at the first weak one, so the surest come first."""
_DEEPSTACK_CONFIDENCE = "0.45"
_EDGES = "x_min", "y_min", "x_max", "y_max"
_SWITCH = {"": True, "1": True, "true": True, "0": False, "false": False}
_STATUSES = {"busy": 429, "timeout": 504}
"""The HTTP status of a failed trigger, by its reason. Other reasons are a 503."""


class Asking(Output):
    """Uploads are labelled one at a time, so a camera waits for no more than one between its frames."""

    name = "uploads"

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._worker = Worker("upload")
        self._uploads = 0

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/classify", self._classify, Access.KEY),
            Route("POST", "/v1/vision/detection", self._detect, Access.KEY, key_field="api_key"),
            Route("POST", "/trigger", self._trigger, Access.KEY),
        ]

    def close(self) -> None:
        self._worker.close()

    async def _classify(self, request: web.Request) -> Reply:
        upload, sent, name = await self._label(request, "upload")
        record = {"id": name, "file": upload.name, **asdict(sent.prediction), "bundle": sent.bundle}
        return record | sent.findings()

    async def _detect(self, request: web.Request) -> Reply:
        """As DeepStack answers, with the whole picture as the one box unless objects are found."""
        upload, sent, _ = await self._label(request, "deepstack")
        try:
            least = float(upload.fields.get("min_confidence") or _DEEPSTACK_CONFIDENCE)
        except ValueError:
            raise MoteError("min_confidence must be a number from 0 to 1.") from None
        answer, (height, width) = sent.prediction, sent.picture.shape[:2]
        whole = Found((0, 0, width, height), answer.label, answer.state, None, answer.confidence)
        found = [whole] if sent.objects is None else sent.objects
        sure = [each for each in found if each.state == "known" and each.confidence >= least]
        predictions = [
            {
                "label": each.label,
                "confidence": each.confidence,
                **dict(zip(_EDGES, map(round, each.box), strict=True)),
            }
            for each in sorted(sure, key=lambda each: -each.confidence)[:MOST_DETECTIONS]
        ]
        return {"success": True, "predictions": predictions}

    async def _label(self, request: web.Request, source: str) -> tuple[Upload, SentPicture, str]:
        if fault := self._shared.model.fault:
            raise NotReadyError(fault)
        if self._uploads >= MOST_UPLOADS:
            raise RefusedError(HTTPStatus.TOO_MANY_REQUESTS, f"{MOST_UPLOADS} pictures are waiting already.")
        self._uploads += 1
        try:
            upload = await read_upload(request)
            fields = {**upload.fields, **request.query}
            return upload, *await self._worker.run(lambda: self._infer(upload, source, fields))
        finally:
            self._uploads -= 1

    def _infer(self, upload: Upload, source: str, fields: Mapping[str, str]) -> tuple[SentPicture, str]:
        """Gives its id too. Unless the `fields` say otherwise, it finds and inspects if the stream does."""
        find, inspect, product = _switch(fields, "objects"), _switch(fields, "inspect"), fields.get("product")
        picture, inspection = upload.picture(), None
        prediction, bundle = self._shared.model.classify(picture)
        with self._shared.model.borrow() as pipeline:
            if find is None:
                find = pipeline.finds and pipeline.finding().finder is not None
            objects = pipeline.finding().find(picture) if find else None
            if (pipeline.setup.inspect or product is not None) if inspect is None else inspect:
                expected = None if product is None else pipeline.catalogue.require(product).name
                inspection, objects = pipeline.inspect(picture, prediction, objects, expected)
        prediction = objects.qualify(prediction) if objects else prediction
        sent = SentPicture(source, time.time(), picture, bundle, prediction, objects, inspection)
        self._shared.sent.append(sent)
        return sent, self._shared.record.add_posted(sent, upload.name)

    async def _trigger(self, request: web.Request) -> Reply:
        if not isinstance(fields := await read_json(request), dict):
            raise MoteError('a trigger has no body, or a JSON object such as {"request": "sale-17"}.')
        try:
            asked = self._shared.triggers.ask({**request.query, **fields})
        except NoSuchViewError as error:
            raise not_found(error, self._shared) from error
        reply = await asyncio.wrap_future(asked)
        status = _STATUSES.get(reply["reason"], 503) if "reason" in reply else 200
        return web.json_response(reply, status=status)


def _switch(fields: Mapping[str, str], name: str) -> bool | None:
    if (text := fields.get(name)) is not None and text.strip().lower() not in _SWITCH:
        raise MoteError(f"{name} must be true or false.")
    return None if text is None else _SWITCH[text.strip().lower()]
