"""The routes of the stream's answers, totals, events and health."""

import asyncio
from http import HTTPStatus
from importlib import resources

from aiohttp import web

from mote_edge.runtime.stream.model import NotReadyError
from mote_edge.runtime.stream.resetting import reset_totals
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.totals import summed
from mote_edge.runtime.stream.views import NoSuchViewError, View, choose
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.web.fields import read_json
from mote_edge.runtime.web.metrics import Metrics, identity
from mote_edge.runtime.web.routes import CALLER, Access, RefusedError, Reply, Route


def not_found(error: NoSuchViewError, shared: Shared) -> RefusedError:
    sources = list(dict.fromkeys(view.feed.name for view in shared.views))
    regions = [view.region for view in shared.views if view.region]
    return RefusedError(
        HTTPStatus.NOT_FOUND, str(error), sources=sources, **({"regions": regions} if regions else {})
    )


def views_asked(request: web.Request, shared: Shared) -> list[View]:
    try:
        return choose(shared.views, request.query.get("source") or None, request.query.get("region") or None)
    except NoSuchViewError as error:
        raise not_found(error, shared) from error


def views_asked_or_all(request: web.Request, shared: Shared) -> list[View]:
    named = request.query.get("source") or request.query.get("region")
    return views_asked(request, shared) if named else shared.views


def _in_words(problem: Json) -> str:
    return f"{problem['source']}: " * bool(problem["source"]) + str(problem["cause"])


def status_routes(shared: Shared, metrics: Metrics) -> list[Route]:
    shared.record.takes_pictures = True
    description = resources.files(__package__).joinpath("openapi.yaml").read_text(encoding="utf-8")
    forgotten = "nothing on record has that id"

    async def current(request: web.Request) -> Reply:
        view = views_asked(request, shared)[0]
        return {**shared.boards[view].current(), **shared.totals.record(view.name)}

    async def counts(request: web.Request) -> Reply:
        views = views_asked_or_all(request, shared)
        return summed({view.name: shared.totals.record(view.name) for view in views})

    async def reset(request: web.Request) -> Reply:
        if await read_json(request) != {} or "" in request.query.values():  # it may mean only one view
            raise MoteError("a reset has no body. Name one view as ?region=NAME, or give no query for all.")
        return reset_totals(shared, views_asked_or_all(request, shared))

    async def health(request: web.Request) -> Reply:
        stranger = request[CALLER].access is Access.ANYONE  # who is told no address, name or path
        try:
            views = views_asked_or_all(request, shared)
        except RefusedError as error:
            raise RefusedError(error.status, "no such source or region") if stranger else error from None
        sources = list({view.feed: shared.boards[view].health() for view in views}.values())
        others = {name for view in shared.views for name in (view.name, view.feed.name)}
        others -= {name for view in views for name in (view.name, view.feed.name)}
        problems = [each for each in shared.problems.present if each["source"] not in others]
        fault = shared.model.fault
        ok = not fault and all(source["ok"] for source in sources)
        details = {
            "cause": fault or " ".join(_in_words(each) for each in problems) or None,
            "sources": sources,
            "problems": problems,
            "device": identity(shared),
        }
        blank: Json = {"cause": None, "sources": [], "problems": [], "device": None}
        state = {"ok": ok, "well": ok and not problems, **(blank if stranger else details)}
        return web.json_response(state, status=200 if ok else 503)

    async def accept(request: web.Request) -> Reply:
        sources = list(dict.fromkeys(view.feed.name for view in views_asked_or_all(request, shared)))
        shared.accepted.extend(sources)
        return {"sources": sources}

    async def figures(_: web.Request) -> Reply:
        kind = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await asyncio.to_thread(metrics.render), headers=kind)

    async def classes(_: web.Request) -> Reply:
        if shared.model.serving is None:
            raise NotReadyError(shared.model.fault)
        return [{"class_id": each.id, "label": each.name} for each in shared.model.classes]

    async def events(request: web.Request) -> Reply:
        after = request.query.get("after", "0")
        if not (after.isdecimal() and len(after) < 19):
            raise MoteError("after must be an event's sequence number.")
        return await asyncio.to_thread(shared.record.events, int(after))

    async def one_event(request: web.Request) -> Reply:
        if not (found := await asyncio.to_thread(shared.record.entry, request.match_info["id"])):
            raise RefusedError(HTTPStatus.NOT_FOUND, forgotten)
        return found.event

    async def picture(request: web.Request) -> Reply:
        if not (found := await asyncio.to_thread(shared.record.picture, request.match_info["id"])):
            raise RefusedError(HTTPStatus.NOT_FOUND, f"{forgotten} and a picture")
        return found

    async def openapi(_: web.Request) -> Reply:
        return web.Response(text=description, content_type="application/yaml")

    return [
        Route("GET", "/current", current, Access.KEY),
        Route("GET", "/counts", counts, Access.KEY),
        Route("POST", "/counts/reset", reset),
        Route("GET", "/healthz", health, Access.ANYONE),
        Route("POST", "/healthz/accept", accept),
        Route("GET", "/metrics", figures, Access.KEY),
        Route("GET", "/classes", classes, Access.KEY),
        Route("GET", "/events", events, Access.KEY),
        Route("GET", "/events/{id}", one_event, Access.KEY),
        Route("GET", "/events/{id}/picture", picture, Access.KEY),
        Route("GET", "/openapi.yaml", openapi, Access.KEY),
    ]
