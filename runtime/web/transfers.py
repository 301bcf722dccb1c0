"""The routes that give out and take in whole files: backups, updates and taught classes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from aiohttp import web

from mote_edge.runtime.device.backup import backup, settings_in
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.device.sharing import export_taught, install_taught, temporary_file
from mote_edge.runtime.package.taught_file import TaughtFile, is_taught_file
from mote_edge.runtime.stream.model import Serving, SharedModel
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.web.bodies import save_body
from mote_edge.runtime.web.changer import Changer, last_change
from mote_edge.runtime.web.pictures import Pictures
from mote_edge.runtime.web.routes import Route
from mote_edge.runtime.web.settings import Site

LARGEST_BACKUP = 16 << 30
LARGEST_TAUGHT_FILE = 1 << 30
"""It is read into memory, beside the running model."""


class Transfers:
    def __init__(self, model: SharedModel, changer: Changer, pictures: Pictures, site: Site | None) -> None:
        self._model, self._changer, self._pictures, self._site = model, changer, pictures, site

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/teach/backup", self._backup),
            Route("POST", "/teach/restore", self._restore, largest=LARGEST_BACKUP),
            Route("GET", "/teach/export", self._export),
            Route("POST", "/teach/install", self._install, largest=LARGEST_TAUGHT_FILE),
            Route("POST", "/teach/update", self._update, largest=LARGEST_BACKUP),
            Route("POST", "/teach/rollback", self._roll_back),
        ]

    async def _backup(self, _: web.Request) -> web.Response:
        def write(pipeline: Pipeline, path: Path) -> None:
            backup(pipeline, path, self._site.for_backup() if self._site else None)

        return await self._download("backup", write)

    async def _export(self, request: web.Request) -> web.Response:
        names = request.query.getall("label", [])
        return await self._download("taught", lambda pipeline, path: export_taught(pipeline, path, names))

    async def _restore(self, request: web.Request) -> Json:
        def restore() -> Json:
            if is_taught_file(path):
                raise MoteError("that is a taught file, and not a backup. Install it instead.")
            settings = settings_in(path)
            replaced = self._model.running().restore(path)
            self._pictures.reload()
            notes = self._site.restore(settings) if self._site and settings is not None else []
            pipeline = self._model.running().pipeline
            return {
                "notes": notes,
                "bundle": pipeline.bundle.id,
                "classes": len(pipeline.catalogue.classes),
                "replaced": replaced and str(replaced),
                **last_change(pipeline.catalogue),
            }

        with self._file() as path:
            await save_body(request, path, LARGEST_BACKUP)
            return await self._changer.worker.run(restore)

    async def _install(self, request: web.Request) -> Json:
        def install(pipeline: Pipeline) -> Json:
            if not is_taught_file(path):
                raise MoteError("that is not a taught file, or it is cut short. A backup has to be restored.")
            return {"installed": install_taught(pipeline, {path: TaughtFile.read(path)})}

        if self._model.running().trust:
            raise MoteError("a taught file has no signature, and this stream was started with --trust.")
        with self._file() as path:
            await save_body(request, path, LARGEST_TAUGHT_FILE)
            return await self._changer.change(install)

    async def _update(self, request: web.Request) -> Json:
        def install(serving: Serving) -> None:
            if is_taught_file(path):
                raise MoteError("that is a taught file, and not an update. Install it as a class.")
            serving.install(path)

        with self._file() as path:
            await save_body(request, path, LARGEST_BACKUP)
            return await self._change_bundle(install)

    async def _roll_back(self, _: web.Request) -> Json:
        return await self._change_bundle(lambda serving: serving.roll_back())

    async def _change_bundle(self, change: Callable[[Serving], None]) -> Json:
        def commit() -> Json:
            serving = self._model.running()
            previous = serving.pipeline.bundle.id
            change(serving)
            pipeline = serving.pipeline
            pipeline.refresh()
            return {"bundle": pipeline.bundle.id, "previous": previous, "classes": len(pipeline.classes)}

        return await self._changer.worker.run(commit)

    async def _download(self, suffix: str, write: Callable[[Pipeline, Path], object]) -> web.Response:
        def written() -> BinaryIO:
            with self._file() as path, self._model.borrow() as pipeline:
                write(pipeline, path)
                return path.open("rb")  # it outlasts its name, until the reply is sent

        name = f"mote-edge-{time.strftime('%Y-%m-%d')}.{suffix}"
        return web.Response(
            body=await self._changer.worker.run(written),
            content_type="application/octet-stream",
            headers={"Content-Disposition": f'attachment; filename="{name}"'},
        )

    @contextmanager
    def _file(self) -> Iterator[Path]:
        """Give a temporary path beside the store, as /tmp may lie in memory. No error shows that path."""
        folder = self._model.running().pipeline.store.folder
        folder.mkdir(exist_ok=True)
        with temporary_file(folder) as path:
            try:
                yield path
            except MoteError as error:
                error.args = (str(error).replace(str(path), "that file"),)
                raise
