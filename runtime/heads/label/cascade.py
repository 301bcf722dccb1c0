"""When the small pass's answer stands, and what it adds to the full pass's when it does not.

Two things must hold. The picture must be nearly as close to its best class as a new photo of that class would
be, which keeps untaught things out. And its lead over every rival must be large beside the amount by which
such photos' leads vary. Both come from the catalogue: each class is left out of the whitening in turn, and
its photos' spread then counts as that of photos never seen. That needs only the stored statistics.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.encoder.features import dot, softmax, unit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.whitened import WhitenedPrototypes
from mote_edge.runtime.system.types import Floats, Integers, Mask

_SHRINKAGE = 0.1
_LEFT_OUT = 64
"""At most this many clusters are left out."""
_RIVALS = 3
_USUAL_WEIGHT = 2
"""In a cluster's variance, that of all clusters counts as this many photos."""
_FEW_AND_MANY = np.log([16, 80])
"""Among few classes the full pass rejects most untaught things, so the small pass has more to lose."""
_LEAST_NEARNESS, _EAGER_NEARNESS = (0.92, 0.7), (0.92, 0.4)
"""A picture's cosine, over that expected of its class's new photos: among few classes, and among many."""
_LEAST_LEAD, _EAGER_LEAD = (1.0, 0.45), (1.0, 0.05)
"""In standard deviations. A class that has an expert always needs the first."""
_SHARPNESS = 4.5
"""The log odds of one standard deviation's lead."""
_FAMILIAR_WIDTH, _FAMILIAR_ODDS = 0.08, 3.0
_SMALL_SHARE = 0.25


class Guess(NamedTuple):
    """What the small pass makes of some pictures."""

    scores: Floats
    """[images, classes]"""
    shares: Floats
    familiarity: Floats
    """[images]: the chance that each shows anything taught."""
    stands: Mask
    """[images]: whether no other pass is needed."""


class Exit:
    """Scores the small pass's descriptors. The threshold plays no part, so `eval` holds for any."""

    def __init__(self, stats: ClassStatistics, marked: Floats, columns: Integers, *, eager: bool) -> None:
        """`marked` are the descriptors of corrections, each with its column, and of other things, with -1."""
        self._stats, self._frozen = stats, WhitenedPrototypes(stats, "descriptor", _SHRINKAGE, ridge=False)
        self._marked, self._columns = unit(self._frozen.whiten(marked)), columns
        self._expected, self._deviation = _left_out(stats, self._frozen)
        nearness, leads = (_EAGER_NEARNESS, _EAGER_LEAD) if eager else (_LEAST_NEARNESS, _LEAST_LEAD)
        size = np.log(len(stats.owner))
        self._least_nearness = float(np.interp(size, _FEW_AND_MANY, nearness))
        self._asks_expert = stats.owner >= 0
        self._least_lead, self._lead_of_experts = float(np.interp(size, _FEW_AND_MANY, leads)), leads[0]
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
        )


def has_spread(stats: ClassStatistics) -> bool:
    """Say whether any class has photos that differ. Otherwise nothing shows where the small pass is right."""
    return bool(stats.clusters.descriptor.directions.any())


def mixed(guess: Guess, places: Sequence[int], scores: Floats) -> Floats:
    """Join the full pass's scores of some pictures with the small pass's at those `places` in its batch."""
    return np.asarray(_SMALL_SHARE * guess.scores[places] + (1 - _SMALL_SHARE) * scores)


def _left_out(stats: ClassStatistics, frozen: WhitenedPrototypes) -> tuple[Floats, float]:
    """Predict new photos' cosine to each cluster, and the standard deviation of their lead."""
    moments, photos = stats.clusters.descriptor, stats.photos
    varied = np.flatnonzero(moments.directions.any(axis=(1, 2)))
    some = varied[:: -(-len(varied) // _LEFT_OUT)]
    directions = moments.directions[some].astype(np.float32)
    powers, total = np.square(directions).sum(axis=(1, 2)), float(photos @ moments.variances)
    seen: Floats = frozen.whiten.differences(directions.reshape(-1, directions.shape[2])).reshape(
        directions.shape
    )
    # Woodbury's identity takes a cluster's own directions out of the covariance.
    weights = photos[some, None, None] * directions.shape[2] / total
    unseen = np.linalg.solve(np.eye(seen.shape[1]) - weights * seen @ seen.swapaxes(1, 2), seen)
    usual = total / max(1.0, float((photos - 1).sum()))
    variances = (photos * moments.variances + _USUAL_WEIGHT * usual) / (photos - 1 + _USUAL_WEIGHT)
    noise, lengths = variances * (unseen * seen).sum() / powers.sum(), np.square(frozen.lengths) + 1e-12
    signal = np.maximum(lengths - noise / photos, 0.1 * lengths)  # the mean of few photos is longer by noise
    expected = signal / np.sqrt(lengths * (signal + noise))

    own = frozen.prototypes[some]
    alike = np.where(
        stats.class_of_cluster[some, None] == stats.class_of_cluster, -2, dot(own, frozen.prototypes)
    )
    rivals = np.argsort(-alike, axis=1)[:, : min(_RIVALS, len(stats.owner) - 1)]
    towards = own[:, None] - frozen.prototypes[rivals] if rivals.size else own[:, None]
    along = np.square(unseen @ towards.swapaxes(1, 2)).sum(axis=1).mean(axis=1) / (powers + 1e-12)
    deviation = np.sqrt(np.mean(along * (variances * (1 + 1 / photos) / (signal + noise))[some]))
    return expected.astype(np.float32), max(float(deviation), 1e-3)
