"""Discounting the directions in which photos of one class differ."""

from __future__ import annotations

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
        matrix = _inverse_cholesky(covariance)
        # It is triangular, and a frame's time goes on reading it. Strips of rows leave most zeros out.
        ends = range(_STRIP_ROWS, width + _STRIP_ROWS, _STRIP_ROWS)
        self._strips = [matrix[end - _STRIP_ROWS : end, :end].copy() for end in ends]

    def __call__(self, features: Floats) -> Floats:
        centred = features - self._centre
        return np.concatenate([dot(centred[..., : strip.shape[1]], strip) for strip in self._strips], axis=-1)


def _inverse_cholesky(covariance: Floats) -> Floats:
    """Find the lower-triangular W with W C W' = I, by halves.

    numpy's own routines work in float64 and ignore the triangle, at several times the time and memory.
    """
    if len(covariance) <= 128:
        return np.linalg.inv(np.linalg.cholesky(covariance))
    half = len(covariance) // 2
    result = np.zeros_like(covariance)
    first = result[:half, :half] = _inverse_cholesky(covariance[:half, :half])
    coupling = covariance[half:, :half] @ first.T
    second = result[half:, half:] = _inverse_cholesky(covariance[half:, half:] - coupling @ coupling.T)
    result[half:, :half] = -second @ (coupling @ first)
    return result
