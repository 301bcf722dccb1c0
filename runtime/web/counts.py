"""The routes and the metrics of the totals."""

from collections.abc import Iterator

from aiohttp import web
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from mote_edge.runtime.stream.output import as_utf_8
from mote_edge.runtime.stream.resetting import reset_totals
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.totals import summed
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.guard import read_body
from mote_edge.runtime.web.routes import Reply, Route
from mote_edge.runtime.web.status import views_asked_or_all

_LARGEST_BODY = 4096


def count_routes(shared: Shared) -> list[Route]:
    async def counts(request: web.Request) -> Reply:
        views = views_asked_or_all(request, shared)
        return summed({view.name: shared.totals.record(view.name) for view in views})

    async def reset(request: web.Request) -> Reply:
        if (await read_body(request, _LARGEST_BODY)).strip() not in (b"", b"{}"):  # it may mean only one view
            raise MoteError("a reset has no body. Name one view as ?region=NAME.")
        if "" in request.query.values():
            raise MoteError("name one view as ?region=NAME, or give no query to reset them all.")
        return reset_totals(shared, views_asked_or_all(request, shared))

    return [Route("GET", "/counts", counts), Route("POST", "/counts/reset", reset)]


class ItemMetrics(Collector):
    """They are read from the totals, and so outlive a restart as those do."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared

    def collect(self) -> Iterator[CounterMetricFamily]:
        totals, names = self._shared.totals, ["view", "label", "direction"]
        items = CounterMetricFamily("mote_items", "Things counted. Unknown ones have no label", labels=names)
        for view in (view.name for view in self._shared.views if view.name in totals.counting):
            record = totals.record(view)
            rest = dict(record["counts"])
            for way, counts in record["directions"].items():
                for label, number in counts.items():
                    items.add_metric([view, as_utf_8(label), way], number)
                    rest[label] -= number
            for label, number in {**rest, "": record["unknown"]}.items():
                if number or not label:
                    items.add_metric([view, as_utf_8(label), ""], number)
        if items.samples:
            yield items
