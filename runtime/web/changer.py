"""Making the routes' changes to the device: one at a time, beside the frames."""

from collections import deque
from collections.abc import Callable
from http import HTTPStatus

from mote_edge.runtime.classes.device_catalogue import Catalogue
from mote_edge.runtime.device.editing import AlikeNameError
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.stream.output import Output
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.web.routes import RefusedError
from mote_edge.runtime.web.worker import Worker

_MOST_CANCELLED = 100


class Changer(Output):
    name = "teaching"

    def __init__(self, model: SharedModel) -> None:
        self._model, self.worker = model, Worker("teaching")
        self._cancelled: deque[str] = deque(maxlen=_MOST_CANCELLED)

    def close(self) -> None:
        self.worker.close()

    def cancel(self, request: str) -> None:
        """Stop the change that its caller gave this id. It may be under way, or still to arrive."""
        self._cancelled.append(request)

    def check(self, pipeline: Pipeline, request: str | None) -> None:
        """Refuse a change that was cancelled, or that an update has overtaken."""
        if request in tuple(self._cancelled):
            raise RefusedError(HTTPStatus.CONFLICT, "it was cancelled, so nothing was kept.", cancelled=True)
        self._model.require(pipeline)

    async def change(self, change: Callable[[Pipeline], Json | None]) -> Json:
        """Make a change. Give its own fields, and what an undo would now take back."""

        def commit() -> Json:
            with self._model.borrow() as pipeline:
                before = pipeline.catalogue.taught.changes
                try:
                    result = change(pipeline) or {}
                except AlikeNameError as error:
                    message = f'there is a class "{error.existing}". Send "new": true if this is another.'
                    raise RefusedError(HTTPStatus.CONFLICT, message, existing=error.existing) from error
            with self._model.borrow() as pipeline:  # which an update may just have replaced
                pipeline.refresh()
            catalogue = pipeline.catalogue
            return {**result, **last_change(catalogue), "changed": catalogue.taught.changes != before}

        return await self.worker.run(commit)


def last_change(catalogue: Catalogue) -> Json:
    last = catalogue.taught.changes[-1] if catalogue.taught.changes else None
    return {"undo": last and last.text, "change": last and last.id, "version": catalogue.taught.version}
