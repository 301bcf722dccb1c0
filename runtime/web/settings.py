"""The routes that show, change and test a site's settings."""

import asyncio
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from importlib import metadata
from typing import Protocol

from aiohttp import web

from mote_edge.runtime.package.install import previous_id
from mote_edge.runtime.stream.output import Link
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.sources.cameras import usb_cameras
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.web.changer import Changer
from mote_edge.runtime.web.fields import Fields
from mote_edge.runtime.web.routes import RefusedError, Route

_LINKS = ("mqtt", "webhook", "modbus")


class Site(Protocol):
    """A running stream's settings, by their keys in the settings file. It gives out no password."""

    version: str
    """It changes with them."""

    def describe(self) -> Json: ...

    def change(self, changes: Json) -> None:
        """Save them, and have them take effect, or else raise and change nothing. None unsets a key."""

    def link(self, kind: str) -> Link | None: ...

    def for_backup(self) -> str: ...

    def restore(self, backed_up: str) -> list[str]:
        """Take the settings of a backup. Gives what was left out, or is still to do, in words."""


def settings_routes(shared: Shared, changer: Changer, given: Site | None) -> list[Route]:
    release, changing = metadata.version("mote-edge"), threading.Lock()

    def site() -> Site:
        if given is None:
            raise RefusedError(HTTPStatus.NOT_FOUND, "this stream has no settings file.")
        shared.model.running()
        return given

    def consistent(work: Callable[[], Json]) -> Json:
        with changing:
            return work()

    def describe() -> Json:
        described, pipeline = site().describe(), shared.model.running().pipeline
        bundle, decider = pipeline.bundle, pipeline.decider
        links = {kind: link.state() for kind in _LINKS if (link := site().link(kind))}
        return {
            **described,
            "usb": usb_cameras(),
            "threshold": decider.threshold,
            "classes": [
                {"label": known.name, "offered": bool(offered)}
                for (known, _), offered in zip(decider.classes, decider.in_range, strict=True)
                if not known.background
            ],
            "links": {kind: {"ok": ok, "state": state} for kind, (ok, state) in links.items()},
            "device": {
                "name": shared.record.device,
                "version": release,
                "bundle": bundle.id,
                "previous": previous_id(pipeline.folder, bundle),
                "backbone": bundle.manifest["backbone"]["name"],
                "backend": pipeline.backend,
                "precision": bundle.precision,
                "clock": time.strftime("%H:%M %Z"),
            },
        }

    async def show(_: web.Request) -> Json:
        return await asyncio.to_thread(consistent, describe)

    async def change(request: web.Request) -> Json:
        fields = await Fields.read(request, "settings", "version")
        changes, version = fields.required("settings", dict), fields.optional("version", str)

        def commit() -> Json:
            if version not in (None, site().version):
                raise RefusedError(HTTPStatus.CONFLICT, "the settings were changed meanwhile. Try again.")
            site().change(changes)
            return describe()

        return await changer.worker.run(lambda: consistent(commit))

    async def test(request: web.Request) -> Json:
        kind = (await Fields.read(request, "link")).required("link", str)
        if not (link := site().link(kind)):
            raise MoteError(f"link must be one of {', '.join(_LINKS)}, and it must be set up.")
        try:
            return {"ok": True, "result": await asyncio.to_thread(link.test)}
        except MoteError as error:
            return {"ok": False, "result": str(error)}

    return [
        Route("GET", "/teach/settings", show),
        Route("POST", "/teach/settings", change),
        Route("POST", "/teach/settings/test", test),
    ]
