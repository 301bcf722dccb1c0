"""Whether a picture shows its best class, or only something untaught that is nearest to it.

The weights are those of a logistic regression of taught against untaught validation photos, from four
data sets, with 1 to 73 classes of 1 to 40 photos, on DINOv2-small. The measures are much the same on other
backbones. The level that they must reach is not, so there it comes from the catalogue.
"""

from typing import NamedTuple

import numpy as np

from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.confidence import class_token_prototypes
from mote_edge.runtime.heads.label.few_classes import FewClasses
from mote_edge.runtime.heads.label.left_out import LeftOut, has_spread
from mote_edge.runtime.heads.label.whitened import WhitenedPrototypes
from mote_edge.runtime.system.types import Floats, Integers

_NEIGHBOURS = 16
_RIDGE = 0.03
_AS_ITSELF = (0.8, 0.9)
"""A neighbour with a cosine to the class in this range counts partly as the class, and above it wholly."""
_MOST_NEAR = 1.1
_WEIGHTS = np.array([4.8, 7.0, -2.7, 4.4, 10.1, 0])
"""Of the measures, in the order of `OpenSet.measures`."""
_USUAL = np.array([-6.64, 23.36, 3.05, 8.73])
"""Of the terms of `_least_usual`."""
_USUAL_RANGE = (12, 16.7)
"""The range that was fitted. Above it, a class taught from one still scene would accept no new pose."""
_BELOW_TYPICAL, _WITH_ONE_PHOTO = 3.8, 7.0
"""How far the level lies below a typical new photo's sum, and how much further, over the number of photos."""
_LEFT_OUT = 16
_STEEPNESS, _ODDS_THERE = 2.0, 2.3
_GREY_COLOURS = 1.0
"""A grey picture's fifth measure. It makes up for the others, which are lower than in colour."""


class Matched(NamedTuple):
    """Pictures' features, and how they match the prototypes."""

    class_tokens: Floats
    descriptors: Floats
    whitened: Floats
    """The descriptors after whitening."""
    cosines: Floats
    """[images, clusters]"""
    scores: Floats
    """[images, classes]"""


class OpenSet:
    """Gives the odds that a picture shows a taught class at all."""

    def __init__(
        self,
        stats: ClassStatistics,
        whitened: WhitenedPrototypes,
        *,
        few: bool = False,
        grey: bool = False,
        fitted: bool = True,
    ) -> None:
        """With `few`, it asks `FewClasses`. With `grey`, it is for pictures without colours.

        `fitted` says that the features are those of the backbone that the constants were fitted on.
        """
        self._means, self._whitened, self._grey = stats.clusters.descriptor.means, whitened, grey
        self._few = FewClasses(stats) if few else None
        self._class_tokens = class_token_prototypes(stats)
        # All background classes give the same answer, so they count as one.
        self._answer_of_cluster = np.where(stats.background, -1, np.arange(len(stats.owner)))[
            stats.class_of_cluster
        ]
        self._class_of_cluster, self._twins = stats.class_of_cluster, stats.twins
        self._usual = _least_usual(stats)
        if not fitted and has_spread(stats):
            self._usual = min(self._usual, _least_left_out(stats, whitened))

    def __call__(self, matched: Matched) -> Floats:
        """[images]: the log odds that each shows something taught."""
        won = self._class_of_cluster == matched.scores.argmax(axis=1)[:, None]
        best = np.where(won, matched.cosines, -np.inf).argmax(axis=1)
        measures = self.measures(matched, best)
        odds: Floats = _STEEPNESS * (measures @ _WEIGHTS - self._usual) + _ODDS_THERE
        return self._few(matched.descriptors, best, measures, odds) if self._few else odds

    def measures(self, matched: Matched, best: Integers) -> Floats:
        """Give [images, 6], each against the best class's nearest cluster.

        1. The class token's cosine, over that which is expected of the cluster's own photos.
        2. In a regression of the whitened descriptor on the nearest prototypes, the class's own weight,
        3. and the length of the other classes' weights. An untaught thing is a blend of several.
        4. The log of how much whitening shrinks the difference: own photos differ in the usual ways.
        5. The cosine of the first centre mean, which in the default recipe is the colours.
        6. How far the whitened descriptor reaches along the prototype. It counts only among few classes.
        """
        images, width = matched.class_tokens.shape
        near = np.minimum((unit(matched.class_tokens) * self._class_tokens[best]).sum(axis=1), _MOST_NEAR)
        parts, means = (each.reshape(images, -1, width) for each in (matched.descriptors, self._means[best]))
        prototypes = self._whitened.prototypes[best] * self._whitened.lengths[best, None]
        before, after = (
            np.linalg.norm(each.reshape(images, -1), axis=1) + 1e-6
            for each in ((parts - means)[:, 2:], matched.whitened - prototypes)
        )
        colour = (parts[:, 1] * unit(means[:, 1])).sum(axis=1)
        colour = np.where(self._grey, _GREY_COLOURS, colour)
        reach = (matched.whitened * prototypes).sum(axis=1) / (np.square(prototypes).sum(axis=1) + 1e-12)
        blend = self._blend(matched.cosines, best)
        return np.stack([near, *blend, np.log(before / after), colour, reach], axis=1)

    def _blend(self, cosines: Floats, best: Integers) -> tuple[Floats, Floats]:
        """Give measures 2 and 3."""
        count = min(_NEIGHBOURS, cosines.shape[1])
        nearest = np.argpartition(-cosines, count - 1, axis=1)[:, :count]
        rows = self._whitened.prototypes[nearest]
        gram = rows @ rows.transpose(0, 2, 1) + _RIDGE * np.eye(count)
        weights = np.linalg.solve(gram, np.take_along_axis(cosines, nearest, axis=1)[..., None])[..., 0]
        own = self._answer_of_cluster[nearest] == self._answer_of_cluster[best, None]
        own |= self._class_of_cluster[nearest] == self._twins.columns(self._class_of_cluster[best])[:, None]
        alike = (rows @ self._whitened.prototypes[best, :, None])[..., 0]
        own = np.maximum(own, np.interp(alike, _AS_ITSELF, (0, 1)))
        return (weights * own).sum(axis=1), np.linalg.norm(weights * (1 - own), axis=1)


def _least_usual(stats: ClassStatistics) -> float:
    """Predict the weighted sum that 5% of taught photos fall below, from their spread and their number."""
    spread = stats.clusters.descriptor.variances.mean()
    terms = [1, stats.expected_cosines.mean(), spread, 1 / stats.photos.mean()]
    return float(np.clip(_USUAL @ terms, *_USUAL_RANGE))


def _least_left_out(stats: ClassStatistics, whitened: WhitenedPrototypes) -> float:
    """Predict the same from the measures that a typical new photo would have, which holds on any backbone."""
    left_out, means = LeftOut(stats, whitened, _LEFT_OUT), stats.clusters.descriptor.means
    # Each part of a photo's descriptor has length one, so its mean is the shorter the more they differ.
    powers = np.square(means.reshape(len(means), -1, stats.clusters.class_token.means.shape[1])).sum(axis=-1)
    spread = np.maximum(1 - powers, 1e-6).sum(axis=0)
    shrinking = np.log(spread[2:].sum() / spread.sum() / left_out.gain) / 2
    typical = [1, left_out.cosines.mean(), 0, shrinking, np.sqrt(powers[:, 1]).mean(), 0]
    return float(_WEIGHTS @ typical - _BELOW_TYPICAL - _WITH_ONE_PHOTO / stats.photos.mean())
