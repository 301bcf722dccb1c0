"""Whether a thing is its best class, or only something untaught that is nearest to it.

The weights are those of a logistic regression of taught against untaught things, on held-out parts of three
sets of scenes with 1 to 20 classes. Labelling's `OpenSet` needs a class token, which the close pass lacks.
"""

import math

import numpy as np

from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.find.marks import Marks
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.whitened import WhitenedPrototypes
from mote_edge.runtime.system.types import Floats

_NEIGHBOURS = 16
_RIDGE = 0.03
_TWINS = (0.8, 0.9)
"""A class with a cosine to another in this range is partly its twin, and above it wholly."""
_RIVALS = 4
_WEIGHTS = np.array([8.9, 7.0, 13.4, 4.8, 2.9, -2.5, 1.4])
"""Of the measures, in the order of `Familiarity._measures`."""
_EVEN = 15.6
"""The weighted sum at which a thing is as likely taught as not."""
_STEEPNESS = 2.0


class Familiarity:
    """Gives the chance that a thing is of a taught class at all."""

    def __init__(self, stats: ClassStatistics, whitened: WhitenedPrototypes, marks: Marks) -> None:
        self._means, self._marks = stats.clusters.descriptor.means, marks
        self._prototypes, self._lengths = whitened.prototypes, whitened.lengths

    def __call__(self, descriptors: Floats, cosines: Floats, tokens: Floats, best: int) -> float:
        """Give the chance that some views show the class `best`. `tokens` are as the marks whiten them."""
        odds = _STEEPNESS * (self._measures(descriptors, cosines, tokens, best) @ _WEIGHTS - _EVEN)
        return 0.5 + 0.5 * math.tanh(odds / 2)

    def _measures(self, descriptors: Floats, cosines: Floats, tokens: Floats, best: int) -> Floats:
        """Give seven, each a mean over the views.

        1. How far the deepest mean token reaches along the class's own.
        2. The class's weight in a regression on the nearest prototypes, as an untaught thing is a blend,
        3. and its twins' weight, as each of two twins is a blend of both.
        4. The cosine of the colours.
        5. How many tokens are more like the class's than its rivals'.
        6. The log of the prototype's length, and 7. one over the number of classes: 2 varies with both.
        """
        width, cosines = self._marks.width, cosines.mean(axis=0)
        *_, deepest, colours = descriptors.reshape(len(descriptors), -1, width).swapaxes(0, 1)
        *_, own_deepest, own_colours = self._means[best].reshape(-1, width)
        nearest = np.argsort(-cosines)[:_NEIGHBOURS]
        rows = self._prototypes[nearest]
        weights = np.linalg.solve(rows @ rows.T + _RIDGE * np.eye(len(rows)), cosines[nearest])
        return np.array(
            [
                deepest.mean(axis=0) @ own_deepest / (own_deepest @ own_deepest),
                weights @ (nearest == best),
                weights @ ((nearest != best) * np.interp(rows @ self._prototypes[best], _TWINS, (0, 1))),
                unit(colours[:, :-1]).mean(axis=0) @ unit(own_colours[:-1]),  # the last number is a constant
                self._marks.vote(tokens, best, nearest[nearest != best][:_RIVALS].tolist()),
                math.log(self._lengths[best] + 1e-9),
                1 / len(cosines),
            ]
        )
