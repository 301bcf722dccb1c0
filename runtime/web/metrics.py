"""A stream's figures, for Prometheus."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import metadata

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from mote_edge.runtime.device.feedback import sales_in
from mote_edge.runtime.device.listing import fingerprint
from mote_edge.runtime.stream.board import Board
from mote_edge.runtime.stream.health.problems import ANSWER_PROBLEMS, CAMERA_PROBLEMS, DEVICE_PROBLEMS
from mote_edge.runtime.stream.output import Labelled, Output, SentPicture, as_utf_8
from mote_edge.runtime.stream.record.queries import Filter, Query
from mote_edge.runtime.stream.record.summary import score_of
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.sources.feeds import Feed
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Json

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
_FAULTS = ("source_lost", "output_failed", "model_rejected", "trigger_failed", "mismatch", "problem_found")


class Metrics(Output):
    name = "metrics"

    def __init__(self, shared: Shared, queued: Callable[[], int] = int) -> None:
        """`queued` counts the feedback that is still to be learned from."""
        self._shared = shared
        prometheus.disable_created_metrics()
        registry = self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        for collector in (_Items, _Parts, _Device, _Answers):
            registry.register(collector(shared))
        counter = partial(prometheus.Counter, namespace="mote", registry=registry)
        gauge = partial(prometheus.Gauge, namespace="mote", registry=registry)
        histogram = partial(prometheus.Histogram, namespace="mote", registry=registry, buckets=_SECONDS)
        self._frames = counter("frames", "Frames labelled", ["source", "state", "region"])
        self._posted = counter("pictures", "Pictures that other programs sent", ["source", "state"])
        self._posted_parts = counter(
            "posted_parts", "Those of them that were inspected", ["label", "verdict"]
        )
        self._still = counter("still_frames", "Frames that kept the last answer", ["source"])
        self._dropped = counter("dropped_frames", "Frames that gave way to a newer one", ["source"])
        self._labels = counter("label_changes", "Steady answers", ["source", "state", "label", "region"])
        self._events = counter("events", "Events of each kind", ["event"])
        self._inference = histogram("inference_seconds", "From decoded frames to their labels")
        self._age = histogram("frame_age_seconds", "From reading a frame to its label")
        self._failing = gauge("output_failing", "1 while an output fails", ["output"])
        gauge("feedback_queued", "Sales that are still to be learned from").set_function(queued)
        self._up = gauge("source_up", "1 while a source's frames are being labelled", ["source"])
        self._counted: dict[Feed, int] = {}
        self.follow_views()
        self._posted.labels("upload", "unknown")
        for kind in _FAULTS:  # an alert on an increase misses the first of a series that starts at 1
            self._events.labels(kind)

    def follow_views(self) -> None:
        self._feeds = {as_utf_8(view.feed.name): view.feed for view in self._shared.views}
        self._counted = {feed: self._counted.get(feed, 0) for feed in self._feeds.values()}
        self._up.clear()
        for view, board in self._shared.boards.items():
            source = as_utf_8(view.feed.name)
            self._up.labels(source).set_function(partial(_is_up, board))
            self._dropped.labels(source)
            self._frames.labels(source, "unknown", view.region or "")  # so that its share is 0, not absent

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
        dropped = (feed := self._feeds[source]).dropped
        self._dropped.labels(source).inc(dropped - self._counted[feed])
        self._counted[feed] = dropped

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

    def write_sent(self, sent: SentPicture) -> None:
        self._posted.labels(as_utf_8(sent.source), sent.prediction.state).inc()
        if (part := sent.inspection) is not None and part.reason != "empty":
            self._posted_parts.labels(as_utf_8(part.label or ""), "pass" if part.passed else "reject").inc()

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


class _Parts(Collector):
    """The parts that a camera's frames have shown. Posted ones count in `mote_posted_parts`."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared

    def collect(self) -> Iterator[Metric]:
        shared = self._shared
        if not shared.model.inspects:
            return
        parts = CounterMetricFamily(
            "mote_parts", "Parts inspected. Unknown ones have no label", labels=["view", "label", "verdict"]
        )
        score = GaugeMetricFamily("mote_part_score", "The last part's score", labels=["view"])
        threshold = GaugeMetricFamily("mote_part_threshold", "The threshold of its product", labels=["view"])
        for view in (each.name for each in shared.views):
            counts = shared.verdicts.counts.get(view, {})
            for label in sorted({"", *(label for label, _ in counts)}):
                for passed, verdict in ((True, "pass"), (False, "reject")):
                    parts.add_metric([view, as_utf_8(label), verdict], counts.get((label, passed), 0))
            if (last := shared.verdicts.last.get(view)) and last["inspection"]["score"] is not None:
                score.add_metric([view], last["inspection"]["score"])
                threshold.add_metric([view], last["inspection"]["threshold"])
        yield from (parts, score, threshold)


def identity(shared: Shared) -> Json:
    """Give what tells a device from others in a fleet: its name, its bundle and what it was taught."""
    pipeline = serving.pipeline if (serving := shared.model.serving) else None
    return {
        "name": shared.record.device,
        "bundle": pipeline and pipeline.bundle.id,
        "taught": pipeline and fingerprint(pipeline.catalogue),
    }


class _Device(Collector):
    """Which device it is, and what is wrong with it."""

    def __init__(self, shared: Shared) -> None:
        self._shared, self._version = shared, metadata.version("mote-edge")

    def collect(self) -> Iterator[Metric]:
        shared = self._shared
        if serving := shared.model.serving:
            catalogue, about = serving.pipeline.catalogue, {**identity(shared), "version": self._version}
            yield InfoMetricFamily("mote_device", "Its name, its bundle and what it was taught", about)
            yield InfoMetricFamily("mote_bundle", "The bundle that answers", {"id": about["bundle"]})
            yield GaugeMetricFamily("mote_classes", "Classes that can be a label", len(shared.model.classes))
            sales = len(sales_in(*catalogue.classes))
            yield GaugeMetricFamily("mote_feedback_examples", "Examples that came from feedback", sales)
        yield GaugeMetricFamily("mote_model_up", "1 while the model answers", not shared.model.fault)
        states = {(problem, ""): 0 for problem in DEVICE_PROBLEMS}
        states |= {(problem, view.feed.name): 0 for view in shared.views for problem in CAMERA_PROBLEMS}
        cameras = [view.name for view in shared.views] or ["upload"]
        states |= {(problem, camera): 0 for camera in cameras for problem in ANSWER_PROBLEMS}
        states |= {(each["problem"], each["source"] or ""): 1 for each in shared.problems.present}
        problems = GaugeMetricFamily("mote_problem", "1 while it has a problem", labels=["problem", "source"])
        for (problem, source), there in states.items():
            problems.add_metric([problem, as_utf_8(source)], there)
        yield problems
        if kept := shared.record.kept.get("precision"):
            yield GaugeMetricFamily("mote_precision_target", "That of --for-precision", kept["target"])
            yield GaugeMetricFamily("mote_threshold", "The threshold that is kept for it", kept["threshold"])


class _Answers(Collector):
    """What the feedback says of today's answers, and of yesterday's."""

    def __init__(self, shared: Shared) -> None:
        self._writer = shared.record.writer

    def collect(self) -> Iterator[Metric]:
        family = partial(GaugeMetricFamily, labels=["day"])
        feedback = family("mote_feedback", "Answers that got feedback")
        mismatches = family("mote_mismatches", "Those that contradicted a sure answer")
        right = family("mote_accuracy", "The share that was right", labels=["day", "among", "bound"])
        pairs = family("mote_confusions", "The worst pairs of classes", labels=["day", "truth", "best"])
        self._writer.flush()
        with suppress(OSError, MoteError), self._writer.reading() as connection:
            for day in ("today", "yesterday"):
                score = score_of(Query(connection, Filter.parse({"day": day}))).as_json()
                feedback.add_metric([day], score["feedback"])
                mismatches.add_metric([day], score["mismatches"])
                for among in ("first", "offered") if score["feedback"] else ():
                    for bound, key in (("estimate", "share"), ("low", "low"), ("high", "high")):
                        right.add_metric([day, among, bound], score[among][key])
                for pair in score["pairs"]:
                    pairs.add_metric([day, pair["truth"], pair["best"]], pair["count"])
        yield from (feedback, mismatches, right, pairs)
