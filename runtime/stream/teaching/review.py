"""The pictures that the model was not sure of, for an operator to name."""

import threading
import time
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.duplicates import Signature
from mote_edge.runtime.data.sharpness import BLURRED, sharpness
from mote_edge.runtime.device.combining import Combined
from mote_edge.runtime.device.learning import picture_hash, samples_of
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.encoder.features import Features, unit
from mote_edge.runtime.heads.label.decider import Prediction
from mote_edge.runtime.package.layer import OTHER
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.stream.output import Labelled, Output, SentPicture
from mote_edge.runtime.stream.relay import Relay
from mote_edge.runtime.stream.teaching.grouping import SIMILAR, cluster
from mote_edge.runtime.stream.teaching.held import Held, repeats
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Floats, Picture

MOST_PICTURES = 200
DOUBTFUL = 0.6
"""A label with less confidence than this is worth a look."""
_MOST_BYTES = 32 << 20
_MOST_DISMISSED = 2000
_PAUSE_S = 1.0
_ROOM = 16
_DESCRIBING_S = 1.5


@dataclass(eq=False)
class Entry:
    """A picture that waits for review."""

    held: Held
    source: str
    time: float
    bundle: str | None = None
    """The one that gave `outputs`."""
    outputs: Arrays | None = None
    hash: int = 0
    settled: bool = False
    """Whether the model has come to know it. It stays while there is room, for an undo to bring it back."""


class Group(NamedTuple):
    entries: list[Entry]
    guesses: list[str]
    """The classes that it is most like."""


def is_doubtful(prediction: Prediction) -> bool:
    """A model of one class has nothing to tell it from, and is sure of next door's cat too."""
    return prediction.state == "unknown" or prediction.confidence < DOUBTFUL or len(prediction.top) < 2


class Review(Output):
    """It lies in memory alone, and takes none of the engine's time until someone asks for its groups."""

    name = "review"

    def __init__(self, model: SharedModel, *, on: bool = True) -> None:
        self._model, self._on = model, on
        self._entries: dict[str, Entry] = {}
        self._listed: dict[str, Entry] = {}
        """Those last shown, which can still be named after newer ones have taken their place."""
        self._dismissed: deque[Signature] = deque(maxlen=_MOST_DISMISSED)
        self._resume: dict[tuple[str, str | None], float] = {}
        self._lock = threading.Lock()
        self._relay = Relay(self._consider, _ROOM)

    def write(self, labelled: Labelled) -> None:
        view, now = (labelled.source, labelled.region), time.monotonic()
        if self._on and is_doubtful(labelled.prediction) and now >= self._resume.get(view, 0):
            self._resume[view] = now + _PAUSE_S
            self._relay.put((labelled.frame.region, labelled.region or labelled.source, True))

    def write_sent(self, sent: SentPicture) -> None:
        """A blurred one is taken too: unlike a camera's frame, it will not come again."""
        if self._on and is_doubtful(sent.prediction):
            self._relay.put((sent.picture, sent.source, False))

    def poll(self) -> None:
        self._relay.poll()  # to leave some pictures out is no fault

    def close(self) -> None:
        self._relay.close()

    def get(self, name: str) -> Held | None:
        return entry.held if (entry := self._entries.get(name) or self._listed.get(name)) else None

    def dismiss(self, names: Collection[str]) -> int:
        """Drop pictures, and keep out those that repeat them."""
        with self._lock:
            dropped = list(filter(None, map(self.get, set(names))))
            for held in dropped:
                self._entries.pop(held.id, None)
                self._listed.pop(held.id, None)
                self._dismissed.append(held.signature)
        return len(dropped)

    def groups(self, pipeline: Pipeline) -> tuple[list[Group], int]:
        """Group what the model is still not sure of. Also counts those that there was no time to look at."""
        with self._lock:
            entries, self._listed = list(reversed(self._entries.values())), dict(self._entries)
        seen = _run_until(time.monotonic() + _DESCRIBING_S, pipeline, entries)
        if not seen:
            return [], len(entries)
        outputs = join_arrays(list(seen.values()))
        descriptors = Features.of(outputs).descriptor
        answers = dict(zip(seen, pipeline.decide(outputs), strict=True))
        _mark_settled(pipeline.combined, answers, descriptors)
        left = [entry for entry in seen if not entry.settled]
        clusters = cluster(descriptors[[not entry.settled for entry in seen]]) if left else []
        groups = [[left[row] for row in rows] for rows in clusters]
        found = [Group(group, _guesses([answers[entry] for entry in group])) for group in groups]
        return found, len(entries) - len(seen)

    def _consider(self, taken: tuple[Picture, str, bool]) -> None:
        picture, source, only_sharp = taken
        if (serving := self._model.serving) is None:
            return
        held = Held.of(picture, serving.pipeline.bundle.preprocessing)
        with self._lock:
            known = [*self._dismissed, *(entry.held.signature for entry in self._entries.values())]
        if repeats(held.signature, known) or (only_sharp and sharpness(picture) < BLURRED):
            return
        with self._lock:
            self._entries[held.id] = Entry(held, source, time.time())
            while (
                len(entries := list(self._entries.values())) > MOST_PICTURES
                or sum(len(entry.held.jpeg) for entry in entries) > _MOST_BYTES
            ):
                del self._entries[_least_missed(entries).held.id]


def _run_until(deadline: float, pipeline: Pipeline, entries: Sequence[Entry]) -> dict[Entry, Arrays]:
    """Give the present bundle's outputs for as many as have them by the deadline."""
    for entry in entries:
        if entry.bundle != pipeline.bundle.id and time.monotonic() < deadline:
            picture = entry.held.picture()
            entry.outputs, entry.hash = pipeline.run(pipeline.resize([picture])), picture_hash(picture)
            entry.bundle = pipeline.bundle.id
    return {each: each.outputs for each in entries if each.outputs and each.bundle == pipeline.bundle.id}


def _mark_settled(combined: Combined, answers: dict[Entry, Prediction], descriptors: Floats) -> None:
    """Mark those that were taught, that the model is now sure of, or that are rightly unknown."""
    taught = {key for arrays in combined.arrays.values() for key in arrays["hashes"].tolist()}
    like_others = _like(combined, OTHER, descriptors)
    like_only_class: set[int] = set()
    if len(combined.classes) == 1:
        like_only_class = _like(combined, next(iter(combined.classes)), descriptors)
    for row, (entry, answer) in enumerate(answers.items()):
        right = row in (like_others if answer.state == "unknown" else like_only_class)
        entry.settled = entry.hash in taught or right or not is_doubtful(answer)


def _like(combined: Combined, name: str, descriptors: Floats) -> set[int]:
    """Give the rows that would share a group with a picture that was taught under a name."""
    like = np.zeros(len(descriptors), bool)
    for batch in combined.usable(name):
        taught = samples_of(combined.arrays[batch.id]).descriptor
        like |= np.einsum("iw,jw->ij", unit(descriptors), unit(taught)).max(axis=1) >= SIMILAR
    return set(np.flatnonzero(like).tolist())


def _least_missed(entries: Sequence[Entry]) -> Entry:
    """A busy camera gives up its own oldest, and not a quiet one's."""
    counts = Counter(entry.source for entry in entries)
    return max(entries, key=lambda entry: (entry.settled, counts[entry.source]))


def _guesses(answers: Sequence[Prediction]) -> list[str]:
    sums: dict[str, float] = {}
    for candidate in (each for answer in answers for each in answer.top):
        sums[candidate.label] = sums.get(candidate.label, 0) + candidate.confidence
    return sorted(sums, key=lambda label: -sums[label])[:5]
