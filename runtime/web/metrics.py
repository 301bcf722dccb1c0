"""A stream's figures, for Prometheus."""

import time
from collections.abc import Iterator
from functools import partial

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from mote_edge.runtime.stream.board import Board
from mote_edge.runtime.stream.output import Labelled, Output, as_utf_8
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.system.events import Event

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
_FAULTS = ("source_lost", "output_failed", "model_rejected", "trigger_failed")


class Metrics(Output):
    name = "metrics"

    def __init__(self, shared: Shared) -> None:
        boards = shared.boards.values()
        prometheus.disable_created_metrics()
        registry = self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        registry.register(_Items(shared))
        counter = partial(prometheus.Counter, namespace="mote", registry=registry)
        gauge = partial(prometheus.Gauge, namespace="mote", registry=registry)
        histogram = partial(prometheus.Histogram, namespace="mote", registry=registry, buckets=_SECONDS)
        self._frames = counter("frames", "Frames labelled", ["source", "state", "region"])
        self._still = counter("still_frames", "Frames that kept the last answer", ["source"])
        self._dropped = counter("dropped_frames", "Frames that gave way to a newer one", ["source"])
        self._labels = counter("label_changes", "Steady answers", ["source", "state", "label", "region"])
        self._events = counter("events", "Events of each kind", ["event"])
        self._inference = histogram("inference_seconds", "From decoded frames to their labels")
        self._age = histogram("frame_age_seconds", "From reading a frame to its label")
        self._failing = gauge("output_failing", "1 while an output fails", ["output"])
        self._bundle = prometheus.Info("mote_bundle", "The last frame's bundle", registry=registry)
        up = gauge("source_up", "1 while a source's frames are being labelled", ["source"])
        self._feeds = {as_utf_8(board.feed.name): board.feed for board in boards}
        self._counted = dict.fromkeys(self._feeds, 0)
        for board in boards:
            source = as_utf_8(board.feed.name)
            up.labels(source).set_function(partial(_is_up, board))
            self._dropped.labels(source)
        for kind in _FAULTS:  # an alert on an increase misses the first of a series that starts at 1
            self._events.labels(kind)

    def write(self, labelled: Labelled) -> None:
        source = as_utf_8(labelled.source)
        self._frames.labels(source, labelled.prediction.state, labelled.region or "").inc()
        if not labelled.first:
            return
        if labelled.still:
            self._still.labels(source).inc()
        else:
            self._inference.observe(labelled.seconds)
        self._age.observe(max(0, time.time() - labelled.frame.time))
        self._bundle.info({"id": labelled.bundle})
        dropped = self._feeds[source].dropped
        self._dropped.labels(source).inc(dropped - self._counted[source])
        self._counted[source] = dropped

    def announce(self, happened: Event) -> None:
        kind = happened["event"]
        self._events.labels(kind).inc()
        if kind == "label_changed":
            self._labels.labels(
                as_utf_8(happened["source"]),
                happened["state"],
                happened["label"] or "",
                happened.get("region", ""),
            ).inc()
        elif kind in ("output_failed", "output_restored"):
            self._failing.labels(as_utf_8(happened["output"])).set(kind == "output_failed")

    def render(self) -> bytes:
        return prometheus.generate_latest(self._registry)


def _is_up(board: Board) -> float:
    return board.frame is not None


class _Items(Collector):
    """The things that were counted. They come from the totals, so they outlive a restart too."""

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
