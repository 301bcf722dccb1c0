"""A stream's figures, for Prometheus."""

import time
from collections.abc import Sequence
from functools import partial

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client import generate_latest as render
from prometheus_client.registry import Collector

from mote_edge.runtime.stream.board import Board
from mote_edge.runtime.stream.output import Labelled, Output, as_utf_8
from mote_edge.runtime.system.events import Event

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
_FAULTS = ("source_lost", "output_failed", "model_rejected", "trigger_failed")


class Metrics(Output):
    name = "metrics"

    def __init__(self, boards: Sequence[Board], *collectors: Collector) -> None:
        disable_created_metrics()
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        for collector in collectors:
            registry.register(collector)
        counter = partial(Counter, namespace="mote", registry=registry)
        gauge = partial(Gauge, namespace="mote", registry=registry)
        histogram = partial(Histogram, namespace="mote", registry=registry, buckets=_SECONDS)
        self._frames = counter("frames", "Frames labelled", ["source", "state", "region"])
        self._still = counter("still_frames", "Frames that kept the last answer", ["source"])
        self._dropped = counter("dropped_frames", "Frames that gave way to a newer one", ["source"])
        self._labels = counter("label_changes", "Steady answers", ["source", "state", "label", "region"])
        self._events = counter("events", "Events of each kind", ["event"])
        self._inference = histogram("inference_seconds", "From decoded frames to their labels")
        self._age = histogram("frame_age_seconds", "From reading a frame to its label")
        self._failing = gauge("output_failing", "1 while an output fails", ["output"])
        self._bundle = Info("mote_bundle", "The bundle that labelled the last frame", registry=registry)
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
        return render(self._registry)


def _is_up(board: Board) -> float:
    return board.frame is not None
