"""When the small pass's answer stands, and what it adds to the full pass's when it does not.

Two things must hold. The picture must be nearly as close to its best class as a new photo of that class would
be, which keeps untaught things out. And its lead over every rival must be large beside the amount by which
such photos' leads vary. `LeftOut` predicts both from the catalogue.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.encoder.features import Features, dot, softmax, unit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.grey import are_grey
from mote_edge.runtime.heads.label.left_out import LeftOut
from mote_edge.runtime.heads.label.whitened import WhitenedPrototypes
from mote_edge.runtime.system.types import Floats, Integers, Mask

_SHRINKAGE = 0.1
_LEFT_OUT = 64
"""At most this many clusters are left out."""
_FEW_AND_MANY = np.log([16, 80])
"""Among few classes the full pass rejects most untaught things, so the small pass has more to lose."""
_LEAST_NEARNESS, _EAGER_NEARNESS = (0.96, 0.7), (0.96, 0.4)
"""A picture's cosine, over that expected of its class's new photos: among few classes, and among many."""
_LEAST_LEAD, _EAGER_LEAD, _PATIENT_LEAD = (1.0, 0.45), (1.0, 0.3), (1.0, 1.0)
"""In standard deviations. A class that has an expert always needs the first."""
_POOR_AND_GOOD = 0.7, 1.1
"""The usual lead, in standard deviations. Where the CNN is poor, it needs the first lead too."""
_SHARPNESS = 4.5
"""The log odds of one standard deviation's lead."""
_FAMILIAR_WIDTH, _FAMILIAR_ODDS = 0.08, 3.0
_SMALL_SHARE, _PATIENT_SHARE = 0.25, 0.1
"""Of a score that both passes give."""


class Guess(NamedTuple):
    """What the small pass makes of some pictures."""

    scores: Floats
    """[images, classes]"""
    shares: Floats
    familiarity: Floats
    """[images]: the chance that each shows anything taught."""
    stands: Mask
    """[images]: whether no other pass is needed."""
    say: float
    """Its share of the scores, where the full pass runs too."""


class Exit:
    """Scores the small pass's descriptors. The threshold plays no part, so `eval` holds for any."""

    def __init__(
        self, stats: ClassStatistics, marked: Floats, columns: Integers, *, eager: bool, patient: bool = False
    ) -> None:
        """`marked` are the descriptors of corrections, each with its column, and of other things, with -1."""
        self._stats, self._frozen = stats, WhitenedPrototypes(stats, "descriptor", _SHRINKAGE, ridge=False)
        self._marked, self._columns = unit(self._frozen.whiten(marked)), columns
        left_out = LeftOut(stats, self._frozen, _LEFT_OUT)
        self._expected, (usual_lead, self._deviation) = left_out.cosines, left_out.lead()
        usual_leads, self._say = (_PATIENT_LEAD, _PATIENT_SHARE) if patient else (_LEAST_LEAD, _SMALL_SHARE)
        nearness, leads = (_EAGER_NEARNESS, _EAGER_LEAD) if eager else (_LEAST_NEARNESS, usual_leads)
        size = np.log(len(stats.owner))
        self._least_nearness = float(np.interp(size, _FEW_AND_MANY, nearness))
        self._asks_expert = stats.owner >= 0
        self._lead_of_experts, if_good = leads[0], np.interp(size, _FEW_AND_MANY, leads)
        self._least_lead = np.interp(usual_lead / self._deviation, _POOR_AND_GOOD, [leads[0], if_good])
        # All background classes give the same answer, so they are no rivals.
        self._answers = np.where(stats.background, -2, np.arange(len(stats.owner)))

    def __call__(self, descriptors: Floats) -> Guess:
        seen = unit(self._frozen.whiten(descriptors))
        cosines = dot(seen, self._frozen.prototypes)
        scores = self._frozen.class_scores(cosines)
        images, best = np.arange(len(scores)), scores.argmax(axis=1)
        rivals = np.where(self._answers == self._answers[best, None], -np.inf, scores)
        lead = scores[images, best] - np.maximum(rivals.max(axis=1), 0)
        if len(self._marked):
            marks = np.where(self._columns == best[:, None], 0, dot(seen, self._marked)).max(axis=1)
            lead = np.minimum(lead, self._stats.best_cluster(cosines)[images, best] - marks)
        nearness = self._stats.best_cluster(cosines / self._expected)[images, best] - self._least_nearness
        least = np.where(self._asks_expert[best], self._lead_of_experts, self._least_lead)
        return Guess(
            scores,
            softmax(scores.astype(np.float64) * (_SHARPNESS / self._deviation)),
            0.5 + 0.5 * np.tanh((_FAMILIAR_ODDS + nearness / _FAMILIAR_WIDTH) / 2),
            (nearness >= 0) & (lead >= least * self._deviation),
            self._say,
        )


def mixed(guess: Guess, places: Sequence[int], features: Features, scores: Floats) -> Floats:
    """Join the full pass's scores of some pictures with the small pass's at those `places` in its batch.

    The small pass has no say on a grey picture, as it cannot leave the colours out.
    """
    grey = are_grey(features.descriptor, features.class_token.shape[1])[:, None]
    return np.where(grey, scores, guess.say * guess.scores[places] + (1 - guess.say) * scores)
