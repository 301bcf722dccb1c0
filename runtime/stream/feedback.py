"""Taking feedback on the record's answers: it is noted at once, and learned from beside the frames."""

import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from mote_edge.runtime.data.images import kept_picture
from mote_edge.runtime.device.feedback import Learner, present_name, till_name
from mote_edge.runtime.device.held import Claim, Held
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.stream.model import NotReadyError
from mote_edge.runtime.stream.output import Output, as_utf_8
from mote_edge.runtime.stream.record.entries import Entry, Truth
from mote_edge.runtime.stream.record.queries import Filter
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.system.blas import ONE_BLAS_THREAD
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import event
from mote_edge.runtime.system.memory import return_free_memory
from mote_edge.runtime.system.types import Json

FIELDS = ("id", "label", "till")
MOST_QUEUED = 1000
"""Sales that wait to be learned from. Later ones are still noted."""
_AT_ONCE = 64
_CLOSING_S = 5.0
_MOST_CORRECTIONS = 100


class NoSuchAnswerError(MoteError):
    """Feedback names an id that the record does not have."""


class Feedback(Output):
    name = "feedback"

    def __init__(self, shared: Shared) -> None:
        self._shared, self._record = shared, shared.record
        self.learner = Learner(shared.model.store)
        self._queue: deque[tuple[Entry, bytes, Claim]] = deque()
        self._changed, self._learning = threading.Condition(), threading.Lock()
        self._corrections: dict[int, list[tuple[Entry, Truth]]] = {}
        """By the change that taught them: entries that an operator has named, with their earlier truths."""
        self._fault: str | None = None
        self._closed, self._busy = False, False
        self._thread = threading.Thread(target=self._work, name="feedback", daemon=True)
        self._thread.start()

    @property
    def queued(self) -> int:
        return len(self._queue) + self._busy

    def give(self, fields: Mapping[str, object], caller: str | None = None) -> Json:
        """Note what an answer's picture really showed. Unless the answer is recent, it waits for the disk.

        The till is the one that `fields` name, or else the camera, or else the `caller`.
        """
        name, label, till = _checked(fields)
        pipeline = self._shared.model.running().pipeline
        label = present_name(pipeline.catalogue, label)
        if (entry := self._record.entry(name)) is None or "state" not in entry.event:
            raise NoSuchAnswerError("no answer on record has that id. Give that of /classify or /trigger.")
        till = till or ("sequence" not in entry.event and caller) or as_utf_8(entry.camera)
        offers, new = self._offers(pipeline, entry), not pipeline.catalogue.get(label)
        claim = Claim(label, offers, entry.event["confidence"] >= pipeline.decider.threshold, entry.sure, new)
        place, jpeg = offers.index(label) + 1 if label in offers else 0, None
        truth = Truth(label, till, place, claim.mismatch and not place and not new)
        if truth[:2] != entry.truth[:2]:  # a till may send it twice
            self._record.set_truth(entry, truth)
            jpeg = self._record.jpeg(entry) if len(self._queue) < MOST_QUEUED else None
            if claim.mismatch:
                answer = {"answer": offers[0], "confidence": entry.event["confidence"], "answer_id": name}
                source = {key: entry.event[key] for key in ("source", "region") if key in entry.event}
                self._shared.report(
                    event("mismatch", **source, **answer, truth=label, till=till), None, entry.camera
                )
        if jpeg:
            with self._changed:
                self._queue.append((entry, jpeg, claim))
                self._changed.notify()
        return {"id": name, "label": label, "till": till, "outcome": entry.outcome, "queued": bool(jpeg)}

    def correct(self, names: list[str], label: str, change: int | None) -> None:
        """Note what an operator has taught any entries among some pictures as. It overrules feedback."""
        pipeline = self._shared.model.running().pipeline
        entries = list(filter(None, map(self._record.entry, names)))
        if entries and change is not None:
            recent = list(self._corrections.items())[-_MOST_CORRECTIONS:]
            self._corrections = dict(recent) | {change: [(each, each.truth) for each in entries]}
        for entry in entries:
            offers = self._offers(pipeline, entry)
            place = offers.index(label) + 1 if label in offers else 0
            self._record.set_truth(entry, Truth(label, entry.truth.till, place))

    def uncorrect(self, change: int) -> None:
        for entry, truth in self._corrections.pop(change, ()):
            self._record.set_truth(entry, truth)

    def take_back(self, pipeline: Pipeline, chosen: Filter, what: str) -> Json:
        """Withdraw the feedback of a time, or of a till: from the queue, the classes and the record."""
        with self._learning:
            with self._changed:
                staying = (e for e in self._queue if not chosen.holds(e[0].event["time"], e[0].truth.till))
                self._queue = deque(staying)
            examples = self.learner.take_back(pipeline, chosen.holds, what)
        return {"examples": examples, "feedback": self._record.withdraw(chosen)}

    def poll(self) -> str | None:
        return self._fault

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(_CLOSING_S)

    def _offers(self, pipeline: Pipeline, entry: Entry) -> tuple[str, ...]:
        return tuple(found.name if (found := pipeline.catalogue.get(name)) else name for name, _ in entry.top)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._closed)
                if not self._queue:
                    return
                self._busy = True
            with self._learning:
                with self._changed:
                    batch = [self._queue.popleft() for _ in range(min(len(self._queue), _AT_ONCE))]
                self._learn(batch)
            return_free_memory()
            self._busy = False

    def _learn(self, batch: list[tuple[Entry, bytes, Claim]]) -> None:
        for _ in range(2):  # an update may close the model meanwhile
            try:
                with self._shared.model.borrow() as pipeline, ONE_BLAS_THREAD:
                    self.learner.learn(pipeline, [sale for each in batch if (sale := _sale(pipeline, *each))])
                self._fault = None
            except NotReadyError:
                continue
            except Exception as error:  # whatever it is, the stream goes on
                self._fault = getattr(error, "strerror", None) or str(error) or repr(error)
            return


def _checked(fields: Mapping[str, object]) -> tuple[str, str, str | None]:
    """A till's key or name may well be a number."""
    name, label, till = (str(value) if type(value := fields.get(key)) is int else value for key in FIELDS)
    texts = isinstance(name, str) and isinstance(label, str) and isinstance(till, str | None)
    if not (texts and set(fields) <= set(FIELDS)):
        raise MoteError(
            'feedback is a JSON object such as {"id": "...", "label": "apple"}, and may name a "till".'
        )
    return str(name), str(label), None if till is None else till_name(str(till))


def _sale(pipeline: Pipeline, entry: Entry, jpeg: bytes, claim: Claim) -> Held | None:
    if (picture := kept_picture(jpeg)) is None:
        return None
    held = Held.of(picture, pipeline.bundle.preprocessing, entry.truth.till, jpeg)
    return replace(held, id=entry.event["id"], time=entry.event["time"], claim=claim)
