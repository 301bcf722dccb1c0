"""The routes of inspection: the products, their sensitivities, and the parts on record."""

import asyncio
from http import HTTPStatus
from typing import NamedTuple

from aiohttp import web

from mote_edge.runtime.data.boxes import cut_out
from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.names import class_name
from mote_edge.runtime.data.teaching_photos import Photo
from mote_edge.runtime.device.good_parts import set_sensitivity, teach_cut_out
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.device.products import product_states
from mote_edge.runtime.device.teacher import Teaching, teach
from mote_edge.runtime.heads.inspect.heat import draw_inspection
from mote_edge.runtime.stream.output import Output
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.web.changer import Changer
from mote_edge.runtime.web.fields import Fields
from mote_edge.runtime.web.pictures import Pictures, things_in
from mote_edge.runtime.web.routes import Access, RefusedError, Route
from mote_edge.runtime.web.worker import Worker


class _Part(NamedTuple):
    photo: Photo
    product: str | None
    thing: bool
    """Whether it was cut out by its box."""


class Products(Output):
    name = "products"

    def __init__(self, shared: Shared, changer: Changer, pictures: Pictures) -> None:
        self._shared, self._changer, self._pictures = shared, changer, pictures
        self._worker = Worker("heat maps")

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/products", self._list, Access.KEY),
            Route("GET", "/events/{id}/heat", self._heat, Access.KEY),
            Route("POST", "/teach/part", self._judge),
            Route("POST", "/teach/sensitivity", self._sensitivity),
        ]

    def close(self) -> None:
        self._worker.close()

    async def _list(self, _: web.Request) -> list[Json]:
        def listing() -> list[Json]:
            with self._shared.model.borrow() as pipeline:
                return [e for owner in pipeline.catalogue.classes for e in product_states(pipeline, owner)]

        return await asyncio.to_thread(listing)

    async def _heat(self, request: web.Request) -> bytes:
        def drawn() -> bytes:
            with self._shared.model.borrow() as pipeline:
                part = self._part(pipeline, request.match_info["id"])
                picture = part.photo.picture.copy()
                if owner := part.product and pipeline.catalogue.get(part.product):
                    draw_inspection(
                        picture, pipeline.inspector().compare(picture, owner.name, thing=part.thing)
                    )
            return as_jpeg(picture, 85)

        return await self._worker.run(drawn)

    async def _judge(self, request: web.Request) -> Json:
        fields = await Fields.read(request, "id", "defect", "label")
        entry, defect = fields.required("id", str), fields.required("defect", bool)

        def change(pipeline: Pipeline) -> Json:
            part = self._part(pipeline, entry)
            if not (given := fields.optional("label", str) or part.product):
                raise MoteError("it was compared with no product. Give its label.")
            if (owner := pipeline.catalogue.require(class_name(given))).known.background:
                raise MoteError(f'"{owner.name}" is background. Give the label of a product.')
            if part.thing:
                teach_cut_out(pipeline, owner.name, part.photo, defect=defect)
            else:
                how = Teaching(find=False, inspect=not defect, defect=defect)
                teach(pipeline, {owner.name: [part.photo]}, how)
            return _state(pipeline, owner.name)

        return await self._changer.change(change)

    async def _sensitivity(self, request: web.Request) -> Json:
        fields = await Fields.read(request, "label", "sensitivity")
        name, level = class_name(fields.required("label", str)), fields.required("sensitivity", int)

        def change(pipeline: Pipeline) -> Json:
            set_sensitivity(pipeline, name, level)
            return _state(pipeline, name)

        return await self._changer.change(change)

    def _part(self, pipeline: Pipeline, name: str) -> _Part:
        """Of a picture with several things, it is the worst one."""
        if not (entry := self._shared.record.entry(name)):
            raise RefusedError(HTTPStatus.NOT_FOUND, "nothing on record has that id")
        photo = self._pictures.find([name])[0].photo()
        if not (inspection := entry.event.get("inspection")):
            return _Part(photo, None, entry.event["event"] == "item")
        product = inspection["product"] or entry.event["label"]
        if "objects" not in entry.event:
            return _Part(photo, product, entry.event["event"] == "item")
        if not (things := things_in(pipeline, photo.picture)):
            raise RefusedError(HTTPStatus.NOT_FOUND, "no thing is found in that picture now")
        worst = pipeline.inspector().check_things(photo.picture, things).inspection(inspection["box"])
        return _Part(Photo(cut_out(photo.picture, worst.box), photo.origin), worst.product or product, True)


def _state(pipeline: Pipeline, name: str) -> Json:
    return {"products": product_states(pipeline, pipeline.catalogue.require(name))}
