"""The routes that change what the device was taught, and list its classes."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import cast

import numpy as np
from aiohttp import web

from mote_edge.runtime.classes.device_catalogue import Catalogue
from mote_edge.runtime.classes.examples import FIND, LABEL, OTHER, in_words
from mote_edge.runtime.classes.repair import DAMAGED_COPY
from mote_edge.runtime.data.boxes import inside, overlaps, sizes
from mote_edge.runtime.data.names import class_name
from mote_edge.runtime.device import editing
from mote_edge.runtime.device.held import Held
from mote_edge.runtime.device.judging import cost
from mote_edge.runtime.device.listing import class_states, example_states, first_pictures
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.device.products import product_states
from mote_edge.runtime.device.teacher import Teaching as How
from mote_edge.runtime.device.teacher import move, teach
from mote_edge.runtime.heads.find.head import FindHead
from mote_edge.runtime.heads.label.report import Report
from mote_edge.runtime.stream.feedback import Feedback
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats, Json, Picture
from mote_edge.runtime.system.wording import some
from mote_edge.runtime.web.changer import Changer, last_change
from mote_edge.runtime.web.fields import Fields
from mote_edge.runtime.web.pictures import Pictures, things_in
from mote_edge.runtime.web.routes import RefusedError, Route

MOST_BOXES = 50
_LEAST_SIDE = 4
_SAME_THING = 0.3
_SHEET_COLUMNS = 4
_PART = ("inspect", "defect")


class Teaching:
    def __init__(self, model: SharedModel, changer: Changer, pictures: Pictures, feedback: Feedback) -> None:
        self._model, self._changer, self._pictures, self._feedback = model, changer, pictures, feedback

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/teach", self._teach),
            Route("POST", "/teach/boxes", self._boxes),
            Route("POST", "/teach/cancel", self._cancel),
            Route("GET", "/teach/classes", self._classes),
            Route("GET", "/teach/examples", self._examples),
            Route("POST", "/teach/examples/remove", self._remove),
            Route("POST", "/teach/examples/move", self._move),
            Route("POST", "/teach/rename", self._rename),
            Route("POST", "/teach/forget", self._forget),
            Route("POST", "/teach/undo", self._undo),
        ]

    async def _teach(self, request: web.Request) -> Json:
        fields = await Fields.read(
            request, "label", "other", "pictures", "background", "force", "find", "new", "request", *_PART
        )
        name = _label(fields)
        pictures = await asyncio.to_thread(self._pictures.find, fields.required("pictures", list))
        if not pictures:
            raise MoteError("give the id of at least one picture.")
        find = name != OTHER and bool(fields.optional("find", bool))
        force = fields.optional("force", bool)
        inspect, defect = (bool(fields.optional(each, bool)) for each in _PART)
        if inspect and defect:
            raise MoteError("give inspect or defect, and not both.")

        def change(pipeline: Pipeline) -> Json:
            how = self._how(pipeline, name, fields, weigh=not force)
            guesses = cast(FindHead, pipeline.head(FIND)).guesses
            guesses.clear()
            how = replace(how, find=find or None, tiles=pipeline.finding().tiles if find else 1)
            how = replace(how, inspect=inspect, defect=defect)
            before = last_change(pipeline.catalogue)["change"]
            report = teach(pipeline, {name: (held.photo() for held in pictures)}, how)
            made = last_change(pipeline.catalogue)["change"]
            label = in_words(pipeline.catalogue.require(name).name)
            self._feedback.correct([held.id for held in pictures], label, None if made == before else made)
            self._pictures.held.unsave([held.id for held in pictures])
            sheet = Held.of(guesses.sheet(_SHEET_COLUMNS), pipeline.bundle.preprocessing) if guesses else None
            if sheet:
                self._pictures.held.add(sheet)
            products = product_states(pipeline, pipeline.catalogue.require(name)) if inspect or defect else []
            return {**_learned(pipeline, name, report), "guesses": sheet and sheet.id, "products": products}

        return await self._changer.change(change)

    async def _boxes(self, request: web.Request) -> Json:
        fields = await Fields.read(request, "label", "other", "picture", "boxes", "new", "request")
        name = _label(fields)
        (held,) = self._pictures.find([fields.required("picture", str)])

        def change(pipeline: Pipeline) -> Json:
            how, photo = self._how(pipeline, name, fields), held.photo()
            own = _checked_boxes(fields.unchecked("boxes"), photo.picture)
            # The other things that are found in it must not be learned as background.
            found = things_in(pipeline, photo.picture).boxes
            every = np.vstack([own, found[overlaps(found, own).max(axis=1) < _SAME_THING]])
            boxed = photo._replace(boxes=every, own=[place < len(own) for place in range(len(every))])
            how = replace(how, tiles=pipeline.finding().tiles)
            learned = _learned(pipeline, name, teach(pipeline, {name: [boxed]}, how))
            return {"label": learned["label"], "things": len(own) * bool(learned["photos"])}

        return await self._changer.change(change)

    def _how(self, pipeline: Pipeline, name: str, fields: Fields, *, weigh: bool = False) -> How:
        """Read the fields that every way of teaching has. To `weigh` is to refuse a cost to other classes."""
        new, request = bool(fields.optional("new", bool)), fields.optional("request", str)
        background = name != OTHER and bool(fields.optional("background", bool))

        def check(before: Catalogue, after: Catalogue) -> None:
            if weigh:
                _refuse_cost(pipeline, before, after)
            self._changer.check(pipeline, request)

        self._changer.check(pipeline, request)
        _check_new(pipeline, name, new)
        return How([name] * background, new=new, check=check)

    async def _cancel(self, request: web.Request) -> Json:
        self._changer.cancel((await Fields.read(request, "request")).required("request", str))
        return {}

    async def _classes(self, _: web.Request) -> Json:
        def listing(pipeline: Pipeline) -> Json:
            catalogue = pipeline.catalogue
            classes = [
                {
                    "label": state.name,
                    "class_id": state.id,
                    "background": state.background,
                    "bundle_photos": state.bundle_photos,
                    "taught_photos": state.taught_photos,
                    "to_teach_again": state.to_teach_again,
                    "former_names": state.former_names,
                    "inspect": state.inspect,
                    "pictures": first_pictures(pipeline, owner),
                }
                for state, owner in zip(class_states(pipeline, catalogue), catalogue.classes, strict=True)
            ]
            photos = sum(lesson.photos(LABEL) for lesson in catalogue.others.lessons)
            repaired = (pipeline.store.folder / DAMAGED_COPY).exists()
            return {
                "classes": classes,
                "others": {"photos": photos, "pictures": first_pictures(pipeline, catalogue.others)},
                "keeps_pictures": catalogue.taught.keeps_pictures,
                "damage": pipeline.store.setting("damage") if repaired else None,
                "changes": [each._asdict() for each in reversed(catalogue.taught.changes)],
                **last_change(catalogue),
            }

        with self._model.borrow() as pipeline:
            return await asyncio.to_thread(listing, pipeline)

    async def _examples(self, request: web.Request) -> Json:
        if (name := OTHER if request.query.get("other") == "true" else request.query.get("label")) is None:
            raise MoteError("give ?label=NAME, or ?other=true.")
        with self._model.borrow() as pipeline:
            return {"examples": await asyncio.to_thread(example_states, pipeline, name)}

    async def _remove(self, request: web.Request) -> Json:
        ids = _ids((await Fields.read(request, "examples")).required("examples", list))
        return await self._changer.change(
            lambda pipeline: {"removed": editing.forget_examples(pipeline, ids)}
        )

    async def _move(self, request: web.Request) -> Json:
        fields = await Fields.read(request, "examples", "label", "other", "background", "new", "request")
        ids, name = _ids(fields.required("examples", list)), _label(fields)

        def change(pipeline: Pipeline) -> Json:
            return _learned(pipeline, name, move(pipeline, ids, name, self._how(pipeline, name, fields)))

        return await self._changer.change(change)

    async def _rename(self, request: web.Request) -> Json:
        fields = await Fields.read(request, "label", "to", "new")
        old, new, distinct = (
            fields.required("label", str),
            fields.required("to", str),
            fields.optional("new", bool),
        )
        return await self._changer.change(
            lambda e: editing.rename(e, class_name(old), new, distinct=bool(distinct))
        )

    async def _forget(self, request: web.Request) -> Json:
        name = _label(await Fields.read(request, "label", "other"))
        return await self._changer.change(lambda pipeline: {"stays": bool(editing.forget(pipeline, [name]))})

    async def _undo(self, request: web.Request) -> Json:
        fields = await Fields.read(request, "version", "change")
        version, change = fields.optional("version", str), fields.optional("change", int)

        def undo(pipeline: Pipeline) -> Json:
            if version not in (None, pipeline.store.version):
                raise RefusedError(
                    HTTPStatus.CONFLICT, "another change was made meanwhile, so nothing was undone."
                )
            last, undone = last_change(pipeline.catalogue)["change"], editing.undo(pipeline, change)
            self._feedback.uncorrect(change or last)
            return {"undone": undone}

        return await self._changer.change(undo)


def _check_new(pipeline: Pipeline, name: str, new: bool) -> None:
    """A name that the bundle's model has given up cannot make a new class: it would teach the old one."""
    found = pipeline.catalogue.get(name)
    if new and found and found.name != name and found.in_bundle and name in found.in_bundle.former_names:
        raise MoteError(f'the model knows "{found.name}" as "{name}" too. Give the new class another name.')


def _refuse_cost(pipeline: Pipeline, before: Catalogue, after: Catalogue) -> None:
    losses, alike = cost(pipeline, before, after)
    if losses or alike:
        names = some(list(dict.fromkeys((*losses, *alike))))
        raise RefusedError(
            HTTPStatus.CONFLICT,
            f'{names} may suffer, so nothing was kept. Send "force": true to keep it all the same.',
            losses=[{"label": name, "lost": lost, "of": of} for name, (lost, of) in losses.items()],
            alike=alike,
        )


def _learned(pipeline: Pipeline, given: str, report: Report) -> Json:
    name = pipeline.catalogue.require(given).name
    return {
        "label": None if name == OTHER else name,
        "photos": report._other_photos if name == OTHER else report.photos.get(name, 0),
        "accuracy": report.accuracy,
        "alike": report.confusions.get(name, ()),
        "doubts": len(report.doubts),
    }


def _label(fields: Fields) -> str:
    if not fields.optional("other", bool):
        return class_name(fields.required("label", str))
    if fields.optional("label", str) is not None:
        raise MoteError("give label or other, and not both.")
    return OTHER


def _ids(names: Sequence[str]) -> list[int]:
    if not all(name.isdecimal() and len(name) < 19 for name in names):
        raise MoteError("examples must list ids from /teach/examples.")
    return list(map(int, names))


def _checked_boxes(boxes: object, picture: Picture) -> Floats:
    try:
        given = np.array(boxes, float)
    except (TypeError, ValueError, OverflowError):
        given = np.empty(0)
    if given.shape[1:] != (4,) or not 0 < len(given) <= MOST_BOXES or not np.isfinite(given).all():
        raise MoteError(f"boxes must be a list of 1 to {MOST_BOXES} boxes, each [x0, y0, x1, y1] in pixels.")
    given = inside(given, picture.shape[1], picture.shape[0])
    if sizes(given).min() < _LEAST_SIDE:
        raise MoteError(f"each box must hold {_LEAST_SIDE} pixels a side of the picture. Draw it larger.")
    return given
