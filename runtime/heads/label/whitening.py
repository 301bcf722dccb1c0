"""Discounting the directions in which photos of one class differ."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mote_edge.runtime.classes.statistics import Moments
from mote_edge.runtime.encoder.features import dot
from mote_edge.runtime.system.types import Floats, Integers

_DIRECTIONS_AT_ONCE = 2048
_STRIP_ROWS = 384
_NO_SPREAD = 1e-10


class Scatter:
    """The weighted sum of the clusters' covariances. It is updated from an `earlier` one, if given."""

    def __init__(self, moments: Moments, weights: Integers | Floats, earlier: Scatter | None = None) -> None:
        self.moments, self.weights = moments, weights
        marks = zip(moments.means[:, :8], moments.variances.tolist(), weights.tolist(), strict=True)
        self._rows = {(mean.tobytes(), *rest): row for row, (mean, *rest) in enumerate(marks)}
        if earlier and (len(self._rows), len(earlier._rows)) == (len(weights), len(earlier.weights)):
            gone, new = (
                [row for mark, row in one._rows.items() if mark not in other._rows]
                for one, other in ((earlier, self), (self, earlier))
            )
            if len(gone) + len(new) < len(weights) / 2:
                self.total: Floats = earlier.total + self._sum(new) - earlier._sum(gone)
                return
        self.total = self._sum(range(len(weights)))

    def _sum(self, rows: Sequence[int]) -> Floats:
        width = self.moments.means.shape[1]
        total = np.zeros((width, width), np.float32)
        step = _DIRECTIONS_AT_ONCE // max(1, self.moments.directions.shape[1])
        for start in range(0, len(rows), step):
            chunk = list(rows[start : start + step])
            scales = np.sqrt(self.weights[chunk], dtype=np.float32)[:, None, None]
            scaled = (self.moments.directions[chunk] * scales).reshape(-1, width)
            total += scaled.T @ scaled
        return total


class Whitening:
    """Centres features, and whitens them by the pooled within-class covariance.

    `shrinkage` times the mean eigenvalue is added to the covariance's diagonal. The matrix is derived
    here rather than stored: it is 15 MB for the default backbone, and every new task changes it.
    """

    def __init__(self, scatter: Scatter, shrinkage: float, centre: Floats | None = None) -> None:
        """The scatter's weights also give the centre, unless that is given."""
        moments, weight = scatter.moments, float(scatter.weights.sum())
        shares, width = (scatter.weights / weight).astype(np.float32), moments.means.shape[1]
        self._centre = shares @ moments.means if centre is None else centre
        mean_eigenvalue = float(shares @ moments.variances) / width
        # There is no spread when every class has one photo.
        covariance = scatter.total * (1 / (weight * mean_eigenvalue) if mean_eigenvalue > _NO_SPREAD else 0)
        covariance[np.diag_indices(width)] += shrinkage
        self._solve = InverseRoot(covariance)

    def __call__(self, features: Floats) -> Floats:
        return self._solve(features - self._centre)

    def differences(self, differences: Floats) -> Floats:
        """Whiten differences between features, which have no centre."""
        return self._solve(differences.copy())


class InverseRoot:
    """The inverse of a positive definite matrix's Cholesky factor.

    Inverting the whole factor takes four times as long, and twice the memory. So a vector is solved for
    by forward substitution, a strip of rows at a time, which also leaves most zeros unread.
    """

    def __init__(self, matrix: Floats) -> None:
        self._strips: list[Floats] = []
        # The factor is made a strip at a time too: numpy's own works in fp64, and takes three times as long.
        for start in range(0, len(matrix), _STRIP_ROWS):
            rows = matrix[start : start + _STRIP_ROWS]
            left = self(rows[:, :start].copy())
            inverse = np.linalg.inv(
                np.linalg.cholesky(rows[:, start : start + _STRIP_ROWS] - dot(left, left))
            )
            self._strips.append(np.hstack([-inverse @ left, inverse]))

    def __call__(self, solved: Floats) -> Floats:
        """Multiply [..., width] vectors, in place."""
        for strip in self._strips:
            rows, end = strip.shape
            solved[..., end - rows : end] = dot(solved[..., :end], strip)
        return solved
