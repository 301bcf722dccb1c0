"""The pictures that the model was not sure of, for an operator to name."""

import time
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.device_catalogue import DeviceClass
from mote_edge.runtime.data.images import kept_picture
from mote_edge.runtime.data.sharpness import BLURRED, sharpness
from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.device.editing import examples_in
from mote_edge.runtime.device.feedback import Learner
from mote_edge.runtime.device.held import Claim, Held, HeldPictures, repeats
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.encoder.features import Features, unit
from mote_edge.runtime.heads.label.decider import Prediction
from mote_edge.runtime.heads.label.summaries import photos_of
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.stream.output import Labelled, Output, SentPicture
from mote_edge.runtime.stream.relay import Relay
from mote_edge.runtime.stream.teaching.grouping import SIMILAR, cluster
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Floats, Picture

MOST_PICTURES = 200
DOUBTFUL = 0.6
"""A label with less confidence than this is worth a look."""
_MOST_DISMISSED = 2000
_MOST_SALES_GROUPS = 50
_PAUSE_S = 1.0
_ROOM = 16
_DESCRIBING_S = 1.5
_COMPARED = 200
"""So many examples of a class show whether a picture is like it."""


class Group(NamedTuple):
    pictures: list[Held]
    guesses: list[str]
    """The classes that it is most like."""
    claim: Claim | None = None
    """Where its pictures are sales that wait: the first one's."""


def is_doubtful(prediction: Prediction) -> bool:
    """A model of one class has nothing to tell it from, and is sure of next door's cat too."""
    return prediction.state == "unknown" or prediction.confidence < DOUBTFUL or len(prediction.top) < 2


class Review(Output):
    """It takes none of the engine's time until someone asks for its groups."""

    name = "review"

    def __init__(self, model: SharedModel, learner: Learner, *, on: bool = True) -> None:
        self._model, self._learner, self._on = model, learner, on
        self._waiting = HeldPictures(model.store, "review", MOST_PICTURES)
        self._dismissed = HeldPictures(model.store, "dismissed", _MOST_DISMISSED)
        self._listed: dict[str, Held] = {}
        """Those last shown, which can still be named after newer ones have taken their place."""
        self._recallable: deque[Held] = deque(maxlen=MOST_PICTURES)
        """The last that were dismissed, still with their pictures."""
        self._outputs: dict[tuple[str, str], Arrays] = {}
        """By the ids of the picture and of the bundle."""
        self._settled: set[str] = set()
        """Those that the model has come to know. They stay while there is room, for an undo."""
        self._resume: dict[tuple[str, str | None], float] = {}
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
        return self._waiting.get(name) or self._learner.waiting.get(name) or self._listed.get(name)

    def reload(self) -> None:
        self._waiting.reload()
        self._dismissed.reload()
        self._learner.waiting.reload()

    def dismiss(self, names: Collection[str]) -> int:
        """Drop pictures, and keep out those that repeat them."""
        dropped = list(filter(None, map(self.get, set(names))))
        self._waiting.remove(names)
        self._learner.waiting.remove(names)
        for held in dropped:
            self._listed.pop(held.id, None)
            self._dismissed.add(replace(held, jpeg=b"", claim=None))
        self._recallable.extend(sorted(dropped, key=lambda held: held.time))
        return len(dropped)

    def recall(self, names: Collection[str]) -> int:
        """Bring back pictures that were dismissed lately."""
        found = {held.id: held for held in self._recallable if held.id in names}
        self._dismissed.remove(found)
        for held in found.values():
            (self._learner.waiting if held.claim else self._waiting).add(held, self._least_missed)
        return len(found)

    def groups(self, pipeline: Pipeline) -> tuple[list[Group], int]:
        """Group what the model is still not sure of. Also counts those that there was no time to look at."""
        self._listed = dict(self._waiting.all())
        seen = self._described(pipeline, list(reversed(self._listed.values())))
        sales = self._sales(pipeline)
        if not seen:
            return sales, len(self._listed)
        outputs = join_arrays(list(seen.values()))
        descriptors = Features.of(outputs).descriptor
        answers = dict(zip(seen, pipeline.decide(outputs), strict=True))
        self._settled = _settled(pipeline, answers, descriptors)
        left = [held for held in seen if held.id not in self._settled]
        clusters = cluster(descriptors[[held.id not in self._settled for held in seen]]) if left else []
        groups = [[left[row] for row in rows] for rows in clusters]
        found = [Group(group, _guesses([answers[held] for held in group])) for group in groups]
        return sales + found, len(self._listed) - len(seen)

    def _sales(self, pipeline: Pipeline) -> list[Group]:
        """Group the feedback that was not believed, by its key and the answer. The largest come first."""
        self._learner.follow(pipeline)
        taught, groups = {each.photo for _, each in examples_in(pipeline.catalogue)}, dict[object, Group]()
        for held in reversed(self._learner.waiting.all().values()):
            if (claim := held.claim) and held.hash not in taught:
                guesses = list(dict.fromkeys((claim.label, *claim.offers)))[:5]
                key = claim.label, None if claim.new else tuple(claim.offers[:1])
                groups.setdefault(key, Group([], guesses, claim)).pictures.append(held)
        largest = sorted(groups.values(), key=lambda group: -len(group.pictures))[:_MOST_SALES_GROUPS]
        return [group._replace(pictures=group.pictures[:MOST_PICTURES]) for group in largest]

    def _described(self, pipeline: Pipeline, pictures: Sequence[Held]) -> dict[Held, Arrays]:
        """Give the present bundle's outputs for as many pictures as there is time for."""
        deadline, bundle, seen = time.monotonic() + _DESCRIBING_S, pipeline.bundle.id, {}
        for held in pictures:
            if (held.id, bundle) in self._outputs:
                seen[held] = self._outputs[held.id, bundle]
            elif (picture := kept_picture(held.jpeg)) is None:
                self._waiting.remove([held.id])
            elif time.monotonic() < deadline:
                seen[held] = pipeline.encoder.full(pipeline.resize([picture]))
        self._outputs = {(held.id, bundle): outputs for held, outputs in seen.items()}
        return seen

    def _consider(self, taken: tuple[Picture, str, bool]) -> None:
        picture, source, only_sharp = taken
        if (serving := self._model.serving) is None:
            return
        held = Held.of(picture, serving.pipeline.bundle.preprocessing, source)
        known = [each.signature for kind in (self._dismissed, self._waiting) for each in kind.all().values()]
        if not (repeats(held.signature, known) or (only_sharp and sharpness(picture) < BLURRED)):
            self._waiting.add(held, self._least_missed)

    def _least_missed(self, pictures: Sequence[Held]) -> Held:
        """A busy camera gives up its own oldest, and not a quiet one's."""
        counts = Counter(held.source for held in pictures)
        return max(pictures, key=lambda held: (held.id in self._settled, counts[held.source]))


def _settled(pipeline: Pipeline, answers: dict[Held, Prediction], descriptors: Floats) -> set[str]:
    """Give the ids of those that were taught, that the model is now sure of, or that are rightly unknown."""
    catalogue = pipeline.catalogue
    taught = {each.photo for _, each in examples_in(catalogue)}
    like_others = _like(pipeline, catalogue.others, descriptors)
    like_only_class = (
        _like(pipeline, catalogue.classes[0], descriptors) if len(catalogue.classes) == 1 else set()
    )
    return {
        held.id
        for row, (held, answer) in enumerate(answers.items())
        if held.hash in taught
        or not is_doubtful(answer)
        or row in (like_others if answer.state == "unknown" else like_only_class)
    }


def _like(pipeline: Pipeline, owner: DeviceClass, descriptors: Floats) -> set[int]:
    """Give the rows that would share a group with one of a class's examples."""
    like = np.zeros(len(descriptors), bool)
    for lesson in owner.lessons:
        examples = spread(lesson.examples, _COMPARED)
        if features := pipeline.store.features(lesson, pipeline.label_head.space.key, examples):
            taught = photos_of(list(features.values())).descriptor
            like |= np.einsum("iw,jw->ij", unit(descriptors), unit(taught)).max(axis=1) >= SIMILAR
    return set(np.flatnonzero(like).tolist())


def _guesses(answers: Sequence[Prediction]) -> list[str]:
    sums: dict[str, float] = {}
    for candidate in (each for answer in answers for each in answer.top):
        sums[candidate.label] = sums.get(candidate.label, 0) + candidate.confidence
    return sorted(sums, key=lambda label: -sums[label])[:5]
