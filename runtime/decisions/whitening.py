"""Discounting the directions in which photos of one class differ."""

import numpy as np

from mote_edge.runtime.classes.features import dot
from mote_edge.runtime.classes.statistics import Moments
from mote_edge.runtime.system.types import Floats, Integers

_CLASSES_AT_ONCE = 64
_STRIP_ROWS = 384
_NO_SPREAD = 1e-10


class Whitening:
    """Centres features, and whitens them by the pooled within-class covariance.

    `shrinkage` times the mean eigenvalue is added to the covariance's diagonal. The matrix is derived
    here rather than stored: it is 15 MB for the default backbone, and every new task changes it.
    """

    def __init__(
        self, moments: Moments, counts: Integers | Floats, shrinkage: float, centre: Floats | None = None
    ) -> None:
        """`counts` weighs the rows, in the covariance and in the centre unless that is given."""
        shares = (counts / counts.sum()).astype(np.float32)
        width = moments.means.shape[1]
        self._centre = shares @ moments.means if centre is None else centre
        covariance = np.zeros((width, width), np.float32)
        mean_eigenvalue = float(shares @ moments.variances) / width
        if mean_eigenvalue > _NO_SPREAD:  # there is none when every class has one photo
            scales = np.sqrt(shares / mean_eigenvalue)[:, None, None]
            for start in range(0, len(counts), _CLASSES_AT_ONCE):
                chunk = slice(start, start + _CLASSES_AT_ONCE)
                rows = (moments.directions[chunk] * scales[chunk]).reshape(-1, width)
                covariance += rows.T @ rows
        covariance[np.diag_indices(width)] += shrinkage
        # Inverting the whole factor takes four times as long, and twice the memory. So a feature is solved
        # for by forward substitution, a strip of rows at a time, which also leaves most zeros unread.
        factor, self._strips = np.linalg.cholesky(covariance), []
        for start in range(0, width, _STRIP_ROWS):
            rows = factor[start : start + _STRIP_ROWS]
            inverse = np.linalg.inv(rows[:, start : start + _STRIP_ROWS])
            self._strips.append(np.hstack([-inverse @ rows[:, :start], inverse]))

    def __call__(self, features: Floats) -> Floats:
        solved: Floats = features - self._centre
        for strip in self._strips:
            rows, end = strip.shape
            solved[..., end - rows : end] = dot(solved[..., :end], strip)
        return solved
