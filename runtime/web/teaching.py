"""The routes that change what the device was taught, and list its classes."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict
from http import HTTPStatus
from typing import Any, TypeVar

from aiohttp import web

from mote_edge.runtime.device import editing
from mote_edge.runtime.device.combining import Combined
from mote_edge.runtime.device.teacher import Cost
from mote_edge.runtime.package.layer import OTHER, class_name
from mote_edge.runtime.stream.output import Output
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.teaching.marking import teach_boxes
from mote_edge.runtime.stream.teaching.teacher import Examples, StreamTeacher
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import some
from mote_edge.runtime.web.fields import Fields
from mote_edge.runtime.web.pictures import Pictures
from mote_edge.runtime.web.routes import RefusedError, Route
from mote_edge.runtime.web.worker import Worker

_T = TypeVar("_T")
_SHOWN_PICTURES = 24


class Teaching(Output):
    """Changes are made one at a time, beside the frames."""

    name = "teaching"

    def __init__(self, shared: Shared, pictures: Pictures) -> None:
        self._shared, self._pictures = shared, pictures
        self._teacher, self._changer = StreamTeacher(shared.model), Worker("teaching")

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/teach", self._teach),
            Route("POST", "/teach/boxes", self._boxes),
            Route("GET", "/teach/classes", self._classes),
            Route("POST", "/teach/rename", self._rename),
            Route("POST", "/teach/forget", self._forget),
            Route("POST", "/teach/undo", self._undo),
        ]

    def close(self) -> None:
        self._changer.close()

    async def _teach(self, request: web.Request) -> dict[str, Any]:
        fields = await Fields.read(request, "label", "other", "pictures", "background", "force", "find")
        name, pictures = _label(fields), self._pictures.find(fields.required("pictures", list))
        if not pictures:
            raise MoteError("give the id of at least one picture.")
        background = name is not None and bool(fields.optional("background", bool))
        examples = Examples(name, pictures, background, bool(fields.optional("find", bool)))
        force = bool(fields.optional("force", bool))
        result = await self._changer.run(lambda: self._teacher.teach(examples, force=force))
        if isinstance(result, Cost):
            names = some(list(dict.fromkeys((*result.losses, *result.alike))))
            raise RefusedError(
                HTTPStatus.CONFLICT,
                f'{names} may suffer, so nothing was kept. Send "force": true to keep it all the same.',
                losses=[{"label": key, "lost": lost, "of": of} for key, (lost, of) in result.losses.items()],
                alike=result.alike,
            )
        if result.guesses:
            self._pictures.held.add(result.guesses)
        return {**asdict(result), "guesses": result.guesses and result.guesses.id, **self._last()}

    async def _boxes(self, request: web.Request) -> dict[str, Any]:
        fields = await Fields.read(request, "label", "picture", "boxes")
        label = fields.required("label", str)
        (held,) = self._pictures.find([fields.required("picture", str)])
        model, boxes = self._shared.model, fields.unchecked("boxes")
        name, things = await self._changer.run(lambda: teach_boxes(model, label, held.picture(), boxes))
        return {"label": name, "things": things, **self._last()}

    async def _classes(self, _: web.Request) -> dict[str, Any]:
        combined = self._combined()
        classes = [
            {
                "label": state.name,
                "class_id": state.id,
                "background": state.background,
                "bundle_photos": state.bundle_photos,
                "taught_photos": state.taught_photos,
                "pictures": state.pictures[:_SHOWN_PICTURES],
            }
            for state in await asyncio.to_thread(editing.class_states, combined)
        ]
        layer = combined.layer
        files = [file for batch in combined.others for file in layer.pictures.get(batch.id, ())]
        others = {
            "photos": sum(batch.photos for batch in combined.others),
            "pictures": files[:_SHOWN_PICTURES],
        }
        return {"classes": classes, "others": others, "keeps_pictures": layer.keeps_pictures, **self._last()}

    async def _rename(self, request: web.Request) -> dict[str, Any]:
        fields = await Fields.read(request, "label", "to")
        old, new = fields.required("label", str), fields.required("to", str)
        await self._edit(lambda combined: editing.rename(combined, old, new))
        return self._last()

    async def _forget(self, request: web.Request) -> dict[str, Any]:
        label = _label(await Fields.read(request, "label", "other"))
        name = OTHER if label is None else class_name(label)
        stays = await self._edit(lambda combined: editing.forget(combined, [name]))
        return {"stays": bool(stays), **self._last()}

    async def _undo(self, request: web.Request) -> dict[str, Any]:
        version = (await Fields.read(request, "version")).optional("version", str)

        def undo(combined: Combined) -> str:
            if version not in (None, combined.layer.id):
                message = "another change was made meanwhile, so nothing was undone."
                raise RefusedError(HTTPStatus.CONFLICT, message)
            return editing.undo(combined)

        return {"undone": await self._edit(undo), **self._last()}

    async def _edit(self, change: Callable[[Combined], _T]) -> _T:
        def commit() -> _T:
            with self._shared.model.borrow() as pipeline:
                pipeline.refresh()
                result = change(pipeline.combined)
            with self._shared.model.borrow() as pipeline:  # which an update may just have replaced
                pipeline.refresh()
            return result

        return await self._changer.run(commit)

    def _last(self) -> dict[str, Any]:
        """What an undo would take back."""
        layer = self._combined().layer
        return {"undo": str(layer.history[-1]) if layer.history else None, "version": layer.id}

    def _combined(self) -> Combined:
        with self._shared.model.borrow() as pipeline:
            return pipeline.combined


def _label(fields: Fields) -> str | None:
    """None stands for other things, which are none of the classes."""
    if not fields.optional("other", bool):
        return fields.required("label", str)
    if fields.optional("label", str) is not None:
        raise MoteError("give label or other, and not both.")
    return None
