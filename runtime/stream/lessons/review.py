"""The pictures that the model was not sure of, for an operator to name."""

import threading
import time
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.features import Features, unit
from mote_edge.runtime.decisions.decider import Prediction
from mote_edge.runtime.media.duplicates import Signature
from mote_edge.runtime.media.sharpness import BLURRED, sharpness
from mote_edge.runtime.serving.pipeline import Pipeline
from mote_edge.runtime.store.layer import OTHER
from mote_edge.runtime.stream.lessons.grouping import ALIKE, group_by_likeness
from mote_edge.runtime.stream.lessons.held import Held, repeats
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.stream.outputs.output import Labelled, Output, SentPicture
from mote_edge.runtime.stream.outputs.relay import Relay
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Floats, Picture
from mote_edge.runtime.teaching.combining import Combined
from mote_edge.runtime.teaching.learning import picture_hash, samples_of

MOST_PICTURES = 200
DOUBTFUL = 0.6
"""A label with less confidence than this is worth a look."""
_MOST_BYTES = 32 << 20
_MOST_DISMISSED = 2000
_PAUSE_S = 1.0
_ROOM = 16
_DESCRIBING_S = 1.5


@dataclass(eq=False)
class Doubt:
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
    doubts: list[Doubt]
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
        self._doubts: dict[str, Doubt] = {}
        self._listed: dict[str, Doubt] = {}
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
        if self._on and is_doubtful(
            sent.prediction
        ):  # it will not come again sharper, as a camera's frame does
            self._relay.put((sent.picture, sent.source, False))

    def poll(self) -> None:
        self._relay.poll()  # to leave some pictures out is no fault

    def close(self) -> None:
        self._relay.close()

    def get(self, name: str) -> Held | None:
        return doubt.held if (doubt := self._doubts.get(name) or self._listed.get(name)) else None

    def dismiss(self, names: Collection[str]) -> int:
        """Drop pictures, and keep out those that repeat them."""
        with self._lock:
            dropped = list(filter(None, map(self.get, set(names))))
            for held in dropped:
                self._doubts.pop(held.id, None)
                self._listed.pop(held.id, None)
                self._dismissed.append(held.signature)
        return len(dropped)

    def groups(self, pipeline: Pipeline) -> tuple[list[Group], int]:
        """Group what the model is still not sure of. Also counts those that there was no time to look at."""
        with self._lock:
            doubts, self._listed = list(reversed(self._doubts.values())), dict(self._doubts)
        deadline = time.monotonic() + _DESCRIBING_S
        for doubt in doubts:
            if doubt.bundle != pipeline.bundle.id and time.monotonic() < deadline:
                picture = doubt.held.picture()
                doubt.outputs, doubt.hash = pipeline.run(pipeline.resize([picture])), picture_hash(picture)
                doubt.bundle = pipeline.bundle.id
        seen = {each: each.outputs for each in doubts if each.outputs and each.bundle == pipeline.bundle.id}
        if not seen:
            return [], len(doubts)
        outputs = join_arrays(list(seen.values()))
        combined, descriptors = pipeline.combined, Features.of(outputs).descriptor
        taught = {key for arrays in combined.arrays.values() for key in arrays["hashes"].tolist()}
        answers = dict(zip(seen, pipeline.decide(outputs), strict=True))
        others = _like(combined, OTHER, descriptors)
        only = (
            _like(combined, next(iter(combined.classes)), descriptors) if len(combined.classes) == 1 else ()
        )
        for row, (doubt, answer) in enumerate(answers.items()):
            rightly = row in (others if answer.state == "unknown" else only)
            doubt.settled = doubt.hash in taught or rightly or not is_doubtful(answer)
        left = [doubt for doubt in seen if not doubt.settled]
        descriptors = descriptors[[not doubt.settled for doubt in seen]]
        groups = [[left[row] for row in rows] for rows in (group_by_likeness(descriptors) if left else ())]
        found = [Group(group, _guesses([answers[doubt] for doubt in group])) for group in groups]
        return found, len(doubts) - len(seen)

    def _consider(self, taken: tuple[Picture, str, bool]) -> None:
        picture, source, only_sharp = taken
        if (serving := self._model.serving) is None:
            return
        held = Held.of(picture, serving.pipeline.bundle.preprocessing)
        with self._lock:
            known = [*self._dismissed, *(doubt.held.signature for doubt in self._doubts.values())]
        if repeats(held.signature, known) or (only_sharp and sharpness(picture) < BLURRED):
            return
        with self._lock:
            self._doubts[held.id] = Doubt(held, source, time.time())
            while (
                len(doubts := list(self._doubts.values())) > MOST_PICTURES
                or sum(len(doubt.held.jpeg) for doubt in doubts) > _MOST_BYTES
            ):
                del self._doubts[_least_missed(doubts).held.id]


def _like(combined: Combined, name: str, descriptors: Floats) -> set[int]:
    """Give the rows that would share a group with a picture that was taught under a name."""
    like = np.zeros(len(descriptors), bool)
    for batch in combined.usable(name):
        taught = samples_of(combined.arrays[batch.id]).descriptor
        like |= np.einsum("iw,jw->ij", unit(descriptors), unit(taught)).max(axis=1) >= ALIKE
    return set(np.flatnonzero(like).tolist())


def _least_missed(doubts: Sequence[Doubt]) -> Doubt:
    """A busy camera gives up its own oldest, and not a quiet one's."""
    counts = Counter(doubt.source for doubt in doubts)
    return max(doubts, key=lambda doubt: (doubt.settled, counts[doubt.source]))


def _guesses(answers: Sequence[Prediction]) -> list[str]:
    sums: dict[str, float] = {}
    for candidate in (each for answer in answers for each in answer.top):
        sums[candidate.label] = sums.get(candidate.label, 0) + candidate.confidence
    return sorted(sums, key=lambda label: -sums[label])[:5]
