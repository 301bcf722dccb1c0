"""The routes that take feedback, and take it back."""

import asyncio
from http import HTTPStatus

from aiohttp import web

from mote_edge.runtime.stream.feedback import Feedback, NoSuchAnswerError
from mote_edge.runtime.stream.record.queries import feedback_to_take_back
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.web.changer import Changer
from mote_edge.runtime.web.fields import Fields, read_json
from mote_edge.runtime.web.routes import Access, RefusedError, Route

_CHOOSING = ("day", "since", "until", "till")


def feedback_routes(shared: Shared, feedback: Feedback, changer: Changer) -> list[Route]:
    async def give(request: web.Request) -> Json:
        fields = body if isinstance(body := await read_json(request), dict) else {}
        entry = shared.record.recent(str(fields.get("id")))
        try:
            if entry and isinstance(entry.picture, bytes):  # all is in memory
                return feedback.give(fields, request.remote)
            return await asyncio.to_thread(feedback.give, fields, request.remote)
        except NoSuchAnswerError as error:
            raise RefusedError(HTTPStatus.NOT_FOUND, str(error)) from error

    async def take_back(request: web.Request) -> Json:
        fields = await Fields.read(request, *_CHOOSING)
        given = {name: str(value) for name in _CHOOSING if (value := fields.unchecked(name)) is not None}
        chosen, what = feedback_to_take_back(given)
        return await changer.change(lambda pipeline: feedback.take_back(pipeline, chosen, what))

    return [
        Route("POST", "/feedback", give, Access.KEY_SHOWN),
        Route("POST", "/teach/feedback/remove", take_back),
    ]
