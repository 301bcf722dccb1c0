"""A picture's way to its answer: the small pass, the full one if that is unsure, then up to two experts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from mote_edge.runtime.encoder.encoder import Encoder
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.encoder.handedness import handedness
from mote_edge.runtime.heads.label.cascade import mixed, settles
from mote_edge.runtime.heads.label.decider import Decider, Prediction
from mote_edge.runtime.heads.label.routing import Ask
from mote_edge.runtime.heads.label.rules import Scored
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.system.types import Floats, Integers, Picture, Pixels

Stage = Literal["small", "reused", "full", "expert"]
Earlier = Callable[[int], Prediction | None]
"""From a picture's place in its batch to the full pass's earlier answer, if that still holds."""


class Answer(NamedTuple):
    prediction: Prediction
    stage: Stage
    """The last that the picture took."""


@dataclass(frozen=True)
class Stages:
    bundle: Bundle
    encoder: Encoder
    decider: Decider

    def answers(
        self,
        pictures: Sequence[Picture],
        pixels: Pixels,
        earlier: Earlier | None = None,
        *,
        worst: bool = False,
    ) -> list[Answer]:
        """`pixels` are the pictures resized. With `worst`, each takes every stage that a picture can."""
        decider, small = self.decider, self.decider.small
        if not (small and self.encoder.has_small):
            return self._in_full(pictures, pixels, lambda scored: scored, worst)
        features = Features.of_small_pass(self.encoder.small(pixels))
        scored, found = small.score(features), dict[int, Answer]()
        for place, first in enumerate(small.answers(features, scored)):
            open_ended = worst or decider.needs_handedness(scored.scores[place])
            if not open_ended and settles(first, small, decider):
                found[place] = Answer(first, "small")
            elif reused := earlier and earlier(place):
                found[place] = Answer(reused, "reused")
        if unsure := [place for place in range(len(pixels)) if place not in found]:
            later = self._in_full(
                [pictures[at] for at in unsure],
                pixels[unsure],
                partial(mixed, scored, unsure, decider),
                worst,
            )
            found.update(zip(unsure, later, strict=True))
        return [found[place] for place in range(len(pixels))]

    def _in_full(
        self, pictures: Sequence[Picture], pixels: Pixels, with_small: Callable[[Scored], Scored], worst: bool
    ) -> list[Answer]:
        bundle, decider = self.bundle, self.decider
        features = Features.of(self.encoder.full(pixels), 1 + bundle.rule.method.universal)
        ask: Ask = features.of_experts
        if "experts" in bundle.passes:
            ask = partial(self._run_experts, pictures)
            if decider.reads_all_experts:
                images, experts = np.indices((len(pixels), len(bundle.manifest["adapters"]["slices"])))
                every = ask(images.ravel(), experts.ravel()).reshape(*images.shape, -1)
                features = features._replace(experts=every)
        asked: set[int] = set()

        def noting(images: Integers, experts: Integers) -> Floats:
            asked.update(images.tolist())
            return ask(images, experts)

        scored = with_small(decider.score(features))
        scored = decider.by_handedness(scored, lambda place: handedness(pixels[[place]])[0])
        predictions = decider.answers(features, decider.routed(scored, noting, always=worst))
        return [Answer(each, "expert" if at in asked else "full") for at, each in enumerate(predictions)]

    def _run_experts(self, pictures: Sequence[Picture], images: Integers, experts: Integers) -> Floats:
        return self.encoder.experts([pictures[place] for place in images], experts)
