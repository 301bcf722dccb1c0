"""The routes that say how things stand."""

import asyncio
from http import HTTPStatus
from importlib import resources

from aiohttp import web

from mote_edge.runtime.stream.model import NotReadyError
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.views import NoSuchViewError, View, choose
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.guard import RefusedError
from mote_edge.runtime.web.metrics import Metrics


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


def status_routes(shared: Shared, metrics: Metrics) -> list[web.RouteDef]:
    shared.history.keeps_pictures = True
    description = resources.files(__package__).joinpath("openapi.yaml").read_text(encoding="utf-8")
    forgotten = "no recent event has that id"

    async def current(request: web.Request) -> web.Response:
        view = views_asked(request, shared)[0]
        return web.json_response({**shared.boards[view].current(), **shared.totals.record(view.name)})

    async def statuses(_: web.Request) -> web.Response:
        return web.json_response([board.status() for board in shared.boards.values()])

    async def health(request: web.Request) -> web.Response:
        views = views_asked_or_all(request, shared)
        sources = list({view.feed: shared.boards[view].health() for view in views}.values())
        cause = shared.model.fault
        ok = not cause and all(source["ok"] for source in sources)
        return web.json_response({"ok": ok, "cause": cause, "sources": sources}, status=200 if ok else 503)

    async def figures(_: web.Request) -> web.Response:
        kind = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=metrics.render(), headers=kind)

    async def classes(_: web.Request) -> web.Response:
        if shared.model.serving is None:
            raise NotReadyError(shared.model.fault)
        return web.json_response([{"class_id": each.id, "label": each.name} for each in shared.model.classes])

    async def events(request: web.Request) -> web.Response:
        after = request.query.get("after", "0")
        if not (after.isdecimal() and len(after) < 20):
            raise MoteError("after must be an event's sequence number.")
        return web.json_response(shared.history.after(int(after)))

    async def one_event(request: web.Request) -> web.Response:
        if not (found := shared.history.event(request.match_info["id"])):
            raise RefusedError(HTTPStatus.NOT_FOUND, forgotten)
        return web.json_response(found)

    async def picture(request: web.Request) -> web.Response:
        if not (found := await asyncio.to_thread(shared.history.picture, request.match_info["id"])):
            raise RefusedError(HTTPStatus.NOT_FOUND, f"{forgotten} and a picture")
        return web.Response(body=found, content_type="image/jpeg")

    async def openapi(_: web.Request) -> web.Response:
        return web.Response(text=description, content_type="application/yaml")

    return [
        web.get("/current", current),
        web.get("/page/status", statuses),
        web.get("/healthz", health),
        web.get("/metrics", figures),
        web.get("/classes", classes),
        web.get("/events", events),
        web.get("/events/{id}", one_event),
        web.get("/events/{id}/picture", picture),
        web.get("/openapi.yaml", openapi),
    ]
