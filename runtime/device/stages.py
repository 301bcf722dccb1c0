"""A picture's way to its answer: the small pass, the full one if that is unsure, then up to two experts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from mote_edge.runtime.encoder.encoder import Encoder
from mote_edge.runtime.encoder.features import Features, end_to_end
from mote_edge.runtime.encoder.handedness import handedness
from mote_edge.runtime.heads.label.cascade import mixed
from mote_edge.runtime.heads.label.decider import Decider, Prediction
from mote_edge.runtime.heads.label.routing import Ask
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.system.types import Floats, Integers, Picture, Pixels

Stage = Literal["small", "reused", "full", "expert"]


class Answer(NamedTuple):
    prediction: Prediction
    stage: Stage
    """The last that the picture took."""


class Shortcuts:
    """Says which passes a picture may go without. A stream knows more than this default."""

    def trusts(self, small: Prediction) -> bool:
        """Say whether a sure answer of the small pass is enough."""
        return True

    def earlier(self, pixels: Pixels) -> Prediction | None:
        """Give the full pass's earlier answer, if that still holds."""
        return None


@dataclass(frozen=True)
class Stages:
    bundle: Bundle
    encoder: Encoder
    decider: Decider

    def answers(
        self, pictures: Sequence[Picture], shortcuts: Sequence[Shortcuts] = (), *, worst: bool = False
    ) -> list[Answer]:
        """`shortcuts` has one for each picture. With `worst`, each takes every stage that a picture can."""
        shortcuts, found, guess = shortcuts or [Shortcuts()] * len(pictures), dict[int, Answer](), None
        if self.decider.exit and self.encoder.has_small:
            guess, sure = self.decider.guess(end_to_end(self.encoder.small(pictures)))
            for place, first in sure.items():
                if not worst and shortcuts[place].trusts(first):
                    found[place] = Answer(first, "small")
        pixels = {at: self.encoder.resized(each) for at, each in enumerate(pictures) if at not in found}
        for place, each in pixels.items() if guess else ():  # so that some pass looks at every picture
            if reused := shortcuts[place].earlier(each):
                found[place] = Answer(reused, "reused")
        if unsure := [place for place in pixels if place not in found]:
            later = self._in_full(
                [pictures[at] for at in unsure],
                np.stack([pixels[at] for at in unsure]),
                guess and partial(mixed, guess, unsure),
                worst,
            )
            found.update(zip(unsure, later, strict=True))
        return [found[place] for place in range(len(pictures))]

    def _in_full(
        self,
        pictures: Sequence[Picture],
        pixels: Pixels,
        mix: Callable[[Features, Floats], Floats] | None,
        worst: bool,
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

        scored = decider.score(features)
        if mix:
            scored = scored._replace(scores=mix(features, scored.scores))
        scored = decider.by_handedness(scored, lambda place: handedness(pixels[[place]])[0])
        predictions = decider.answers(features, decider.routed(scored, noting, always=worst))
        return [Answer(each, "expert" if at in asked else "full") for at, each in enumerate(predictions)]

    def _run_experts(self, pictures: Sequence[Picture], images: Integers, experts: Integers) -> Floats:
        return self.encoder.experts([pictures[place] for place in images], experts)
