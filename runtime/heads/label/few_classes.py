"""Among few classes, whether a picture differs from its best class as that class's own photos do.

Few prototypes say little about what else there is, so this leans on each class's spread: the mean distance
of its photos from their prototype, and the directions in which they differ. The weights are those of a
logistic regression of taught against untaught photos, in random catalogues of 1 to 16 classes of 2 to 30
photos. The levels are a quantile regression on the same catalogues. All photos came from training splits: of
groceries, which weighed most, and of CIFAR-100 and crops of food, chess pieces and cards. The groceries were
also tinted, pasted on a belt, and read by two more encoders. Some catalogues were an apple and a banana, with
oranges and limes untaught.
"""

import numpy as np

from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.system.types import Floats, Integers

MOST_FEW_CLASSES = 16

_PARTS = [0, 1, 2, -2, -1]
"""Of the descriptor: the class token, the colours, and the centre means from shallow to deep."""
_MEASURE_WEIGHTS = np.array([4.43, 2.85, -4.25, 2.62, 0, 2.18])
"""Of `OpenSet.measures`."""
_RESIDUAL_WEIGHTS = np.array([-0.18, -1.08, -0.41, 0.93, -0.19])
_SPREAD_WEIGHTS = np.array([-0.01, 1.03, -0.44, -0.22, -1.04])
"""Of the logs of each part's residual, and of the cluster's variance there."""
_LEVEL_WEIGHTS = np.array([0.13, 0.35, 3.57, -4.17, 0.74, 1.03, 6.33, 12.77, -2.55])
"""Of the terms of `_levels`."""
_RIDGE = 0.05
_LEAST_VARIANCE, _LEAST_RESIDUAL = 1e-3, 1e-4
_STEEPNESS, _ODDS_THERE = 1.5, -0.8
"""At its cluster's level, a picture's chance is about the default threshold."""
_TELLING_PHOTOS = (1.5, 3.5)
"""The spread of fewer distinct photos says nothing, and that of more is trusted in full."""


class FewClasses:
    """Gives the odds that a picture shows a taught class at all."""

    def __init__(self, stats: ClassStatistics) -> None:
        moments, width = stats.clusters.descriptor, stats.clusters.class_token.means.shape[1]
        self._means = _parts(moments.means, width)
        # Each part of a photo's descriptor has length one, so its mean is the shorter the more they differ.
        variances = np.maximum(1 - np.square(self._means).sum(axis=-1), 0)
        directions = _parts(moments.directions.astype(np.float32), width).swapaxes(1, 2)
        ridge = (_RIDGE * variances + 1e-5)[..., None, None] * np.eye(directions.shape[2])
        roots = np.linalg.cholesky(directions @ directions.swapaxes(2, 3) + ridge)
        self._usual_ways = np.linalg.solve(roots, directions).astype(np.float32)
        """[clusters, parts, directions, width]: nearly orthonormal where the photos differ much."""
        self._offsets = np.log(variances + _LEAST_VARIANCE) @ _SPREAD_WEIGHTS - _levels(stats, variances)
        self._trust = np.interp(stats.photos, _TELLING_PHOTOS, (0, 1))

    def __call__(self, descriptors: Floats, best: Integers, measures: Floats, otherwise: Floats) -> Floats:
        """Give [images] log odds. Where the `best` cluster has too few photos, `otherwise` stands."""
        differences = _parts(descriptors, self._means.shape[-1]) - self._means[best]
        usual = np.einsum("ipdw,ipw->ipd", self._usual_ways[best], differences)
        residuals = np.maximum(np.square(differences).sum(axis=-1) - np.square(usual).sum(axis=-1), 0)
        total = measures @ _MEASURE_WEIGHTS + np.log(residuals + _LEAST_RESIDUAL) @ _RESIDUAL_WEIGHTS
        odds, trust = _STEEPNESS * (total + self._offsets[best]) + _ODDS_THERE, self._trust[best]
        return np.asarray(trust * odds + (1 - trust) * otherwise)


def _parts(descriptors: Floats, width: int) -> Floats:
    """Turn [..., descriptor] into [..., parts, width]."""
    return descriptors.reshape(*descriptors.shape[:-1], descriptors.shape[-1] // width, width)[..., _PARTS, :]


def _levels(stats: ClassStatistics, variances: Floats) -> Floats:
    """[clusters]: predict the weighted sum that 4.5% of new photos fall below, from the catalogue's spread.

    With more than five photos a class it is 2%, as most untaught things then lie far below.
    """
    spread = np.log(variances.mean(axis=0) + _LEAST_VARIANCE)
    terms = [*spread, 1 / len(stats.owner), 1 / stats.photos, stats.expected_cosines.mean(), 1]
    return np.asarray(_LEVEL_WEIGHTS @ np.broadcast_arrays(*terms))
