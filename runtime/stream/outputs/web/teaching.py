"""The routes that teach the device, and show what it was taught. Each needs the secret."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from mote_edge.runtime.media.images import decode_image
from mote_edge.runtime.media.sharpness import BLURRED, sharpness
from mote_edge.runtime.serving.teacher import Cost
from mote_edge.runtime.store.layer import OTHER, class_name
from mote_edge.runtime.stream.lessons.held import Held, HeldPictures, repeats
from mote_edge.runtime.stream.lessons.lesson import Lesson, Lessons
from mote_edge.runtime.stream.lessons.marking import teach_boxes, things_in
from mote_edge.runtime.stream.lessons.review import MOST_PICTURES, Review
from mote_edge.runtime.stream.model import NotReadyError
from mote_edge.runtime.stream.outputs.output import Output
from mote_edge.runtime.stream.outputs.web.asking import read_upload
from mote_edge.runtime.stream.outputs.web.fields import Fields
from mote_edge.runtime.stream.outputs.web.guard import RefusedError
from mote_edge.runtime.stream.outputs.web.secret import Secret
from mote_edge.runtime.stream.outputs.web.status import views_asked
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Picture
from mote_edge.runtime.system.wording import some
from mote_edge.runtime.teaching import editing
from mote_edge.runtime.teaching.combining import Combined

_T = TypeVar("_T")
_MOST_POSTS = 16
_SHOWN_PICTURES = 24


class Teaching(Output):
    """Changes are made one at a time, beside the frames. With no secret, every request is refused."""

    name = "teaching"

    def __init__(self, shared: Shared, secret: Secret | None, review: Review) -> None:
        self._shared, self._secret, self._review = shared, secret, review
        self._held, self._lessons = HeldPictures(), Lessons(shared.model)
        self._changer, self._reviewer, self._taker = (ThreadPoolExecutor(1, "teaching") for _ in range(3))
        self._posts = 0

    def routes(self) -> list[web.RouteDef]:
        routes = (
            (web.post, "", self._teach),
            (web.post, "/objects", self._objects),
            (web.post, "/boxes", self._boxes),
            (web.post, "/frame", self._frame),
            (web.post, "/pictures", self._upload),
            (web.get, "/pictures/{id}", self._picture),
            (web.get, "/review", self._groups),
            (web.post, "/dismiss", self._dismiss),
            (web.get, "/classes", self._classes),
            (web.post, "/rename", self._rename),
            (web.post, "/forget", self._forget),
            (web.post, "/undo", self._undo),
        )
        return [route(f"/teach{path}", self._guarded(handler)) for route, path, handler in routes]

    def close(self) -> None:
        for worker in (self._changer, self._reviewer, self._taker):
            worker.shutdown(wait=False, cancel_futures=True)

    def _guarded(self, handler: Callable[[web.Request], Any]) -> Handler:
        async def answer(request: web.Request) -> web.Response:
            if self._secret is None:
                raise RefusedError(HTTPStatus.FORBIDDEN, "teaching is off. Start the stream with --teach.")
            self._secret.check(request)
            posted = request.method == "POST"
            if posted and self._posts >= _MOST_POSTS:
                raise RefusedError(HTTPStatus.TOO_MANY_REQUESTS, f"{_MOST_POSTS} requests wait already.")
            self._posts += posted
            try:
                reply = await handler(request)
            except OSError as error:
                message = f"the device cannot use its disk: {error.strerror}. Put that right, and try again."
                raise RefusedError(HTTPStatus.INSUFFICIENT_STORAGE, message) from error
            finally:
                self._posts -= posted
            if isinstance(reply, bytes):
                return web.Response(body=reply, content_type="image/jpeg")
            return web.json_response(reply)

        return answer

    async def _teach(self, request: web.Request) -> dict[str, Any]:
        fields = await Fields.read(request, "label", "other", "pictures", "background", "force", "find")
        name, pictures = _label(fields), self._find(fields.required("pictures", list))
        if not pictures:
            raise MoteError("give the id of at least one picture.")
        lesson = Lesson(
            name,
            pictures,
            name is not None and bool(fields.optional("background", bool)),
            bool(fields.optional("find", bool)),
        )
        force = bool(fields.optional("force", bool))
        result = await _on(self._changer, lambda: self._lessons.give(lesson, force=force))
        if isinstance(result, Cost):
            names = some(list(dict.fromkeys((*result.losses, *result.alike))))
            raise RefusedError(
                HTTPStatus.CONFLICT,
                f'{names} may suffer, so nothing was kept. Send "force": true to keep it all the same.',
                losses=[{"label": key, "lost": lost, "of": of} for key, (lost, of) in result.losses.items()],
                alike=result.alike,
            )
        if result.guesses:
            self._held.add(result.guesses)
        return {**asdict(result), "guesses": result.guesses and result.guesses.id, **self._last()}

    async def _objects(self, request: web.Request) -> dict[str, Any]:
        (held,) = self._find([(await Fields.read(request, "picture")).required("picture", str)])

        def find() -> dict[str, Any]:
            with self._shared.model.borrow() as pipeline:
                objects = things_in(pipeline, picture := held.picture())
            return {"size": picture.shape[1::-1], "objects": [each.as_json() for each in objects]}

        return await _on(self._reviewer, find)

    async def _boxes(self, request: web.Request) -> dict[str, Any]:
        fields = await Fields.read(request, "label", "picture", "boxes")
        label, (held,) = fields.required("label", str), self._find([fields.required("picture", str)])
        model, boxes = self._shared.model, fields.unchecked("boxes")
        name, things = await _on(self._changer, lambda: teach_boxes(model, label, held.picture(), boxes))
        return {"label": name, "things": things, **self._last()}

    async def _frame(self, request: web.Request) -> dict[str, Any]:
        """Hold what a view shows now, or what an event labelled."""
        fields = await Fields.read(request, "event", "unlike")
        unlike = fields.optional("unlike", list)
        others = None if unlike is None else self._find(unlike)
        if (name := fields.optional("event", str)) is not None:
            if not (jpeg := await _on(self._taker, lambda: self._shared.history.picture(name))):
                raise RefusedError(HTTPStatus.NOT_FOUND, "no recent event has that id and a picture")
            return await _on(self._taker, lambda: self._hold(decode_image(jpeg, Path("the event")), others))
        if not (frame := self._shared.boards[views_asked(request, self._shared)[0]].shown):
            raise NotReadyError("the source gives no frames.")
        return await _on(self._taker, lambda: self._hold(frame.region, others))

    async def _upload(self, request: web.Request) -> dict[str, Any]:
        upload = await read_upload(request)
        return await _on(self._taker, lambda: self._hold(upload.picture(), None))

    def _hold(self, picture: Picture, unlike: Sequence[Held] | None) -> dict[str, Any]:
        held = Held.of(picture, self._combined().bundle.preprocessing)
        if unlike is not None and repeats(held.signature, [each.signature for each in unlike]):
            return {"picture": None, "reason": "repeated"}
        if unlike is not None and sharpness(picture) < BLURRED:
            return {"picture": None, "reason": "blurred"}
        self._held.add(held)
        return {"picture": held.id, "reason": None}

    def _find(self, names: Sequence[str]) -> tuple[Held, ...]:
        if len(names) > MOST_PICTURES:
            raise MoteError(f"give at most {MOST_PICTURES} pictures at once.")
        found = {name: self._held.get(name) or self._review.get(name) for name in names}
        if gone := [name for name, held in found.items() if held is None]:
            message = "some of the pictures are no longer held. Take them again."
            raise RefusedError(HTTPStatus.NOT_FOUND, message, pictures=gone)
        return tuple(filter(None, found.values()))

    async def _picture(self, request: web.Request) -> bytes:
        name = request.match_info["id"]
        if held := self._held.get(name) or self._review.get(name):
            return held.jpeg
        layer = self._combined().layer
        if not (name.endswith(".jpg") and name in layer.files):
            raise RefusedError(HTTPStatus.NOT_FOUND, "no picture has that id")
        return await asyncio.to_thread(lambda: layer.path(name).read_bytes())

    async def _groups(self, _: web.Request) -> dict[str, Any]:
        with self._shared.model.borrow() as pipeline:
            groups, waiting = await _on(self._reviewer, lambda: self._review.groups(pipeline))
        records = [
            {
                "pictures": [
                    {"id": each.held.id, "source": each.source, "time": each.time} for each in doubts
                ],
                "guesses": guesses,
            }
            for doubts, guesses in groups
        ]
        return {"groups": records, "waiting": waiting}

    async def _dismiss(self, request: web.Request) -> dict[str, Any]:
        fields = await Fields.read(request, "pictures")
        return {"dismissed": self._review.dismiss(fields.required("pictures", list))}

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

        return await _on(self._changer, commit)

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


async def _on(worker: ThreadPoolExecutor, work: Callable[[], _T]) -> _T:
    return await asyncio.wrap_future(worker.submit(work))
