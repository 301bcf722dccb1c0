"""A picture's handedness: numbers that change sign when it is mirrored.

Backbones are trained to ignore mirroring, so these come from the picture's edges, outside the graph.
"""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from mote_edge.runtime.system.types import Floats, Pixels

WIDTH = 124

_SIDE = 96
_CELLS = np.array([-0.2, 0, 0.2])
_CELL_SPREAD = 0.1
_HARMONICS = np.arange(5)
"""Multiples of an edge's angle. 0 is its strength alone, 2 its slant, and 4 is the same for a right angle."""
_BLURS = (2, 5)
"""Deviations in pixels."""
_COARSE = _SIDE // 2
_SPREAD = 0.2
_TURNING_WEIGHT = 6
"""It makes the two halves about equally long."""
_Complex = NDArray[np.complex64]


def handedness(pixels: Pixels) -> Floats:
    """Give [images, WIDTH] for a backbone's inputs."""
    edges = map(_edges, pixels)
    return np.array([np.r_[_upright(each), _TURNING_WEIGHT * _turning(each)] for each in edges], np.float32)


def _edges(image: Pixels) -> _Complex:
    """Give [harmonics, side, side]: each edge's strength, with a multiple of its angle as the phase."""
    small = cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    channels = cv2.Sobel(small, -1, 1, 0) + np.complex64(1j) * cv2.Sobel(small, -1, 0, 1)
    steepest = np.take_along_axis(channels, np.abs(channels).argmax(axis=2)[..., None], axis=2)[..., 0]
    slope = np.abs(steepest)
    strength, phase = np.sqrt(slope) / (np.sqrt(slope).mean() + 1e-6), steepest / (slope + 1e-6)
    return np.cumprod([strength, *[phase] * (len(_HARMONICS) - 1)], axis=0, dtype=np.complex64)


def _upright(edges: _Complex) -> Floats:
    """Compare the edges of each cell of a 3 x 3 grid with those of the cell opposite."""
    windows = _bell(_SIDE, _CELLS[:, None], _CELL_SPREAD)
    cells = windows @ edges @ windows.T
    change = cells - (-1) ** _HARMONICS[:, None, None] * cells[..., ::-1].conj()
    return np.asarray((change.real + change.imag).ravel())  # the right cells repeat the left ones


def _turning(edges: _Complex) -> Floats:
    """Correlate filtered edges that turn alike. Turning the picture leaves the result as it is."""
    low = np.fft.fftfreq(_COARSE, 1 / _COARSE).astype(int)
    spectra = np.fft.fft(np.fft.fft(edges)[..., low], axis=1)[:, low]
    window, parts = _bell(_COARSE, np.zeros(1), _SPREAD), []
    for harmonics, filters in _filters():
        maps = np.fft.ifft2(spectra[harmonics] * filters).reshape(len(filters), -1)
        products = (maps * np.outer(window, window).ravel()) @ maps.conj().T
        lengths = np.sqrt(products.diagonal().real) + 1e-6
        parts.append((products.imag / np.outer(lengths, lengths))[np.triu_indices(len(maps), 1)])
    return np.concatenate(parts)


@cache
def _filters() -> list[tuple[list[int], _Complex]]:
    """Give derivatives of Gaussians as spectra, each with the harmonic that it is for.

    They are grouped by how many times their responses' phase goes round in one turn of the picture.
    """
    across = 2 * np.pi * np.fft.fftfreq(_COARSE, _SIDE / _COARSE)
    radius, angle = np.hypot(across, across[:, None]), np.arctan2(across[:, None], across)
    between = np.exp(0.5j * (across + across[:, None]))  # a coarse pixel's middle lies between two fine ones
    groups = []
    for turns in _HARMONICS.tolist():
        pairs = [
            (harmonic, blur) for harmonic in (0, 1, 2, 4) if abs(turns - harmonic) <= 2 for blur in _BLURS
        ]
        filters = [
            (1j * radius * blur) ** abs(turns - harmonic)
            * np.exp(-((radius * blur) ** 2) / 2 + 1j * (turns - harmonic) * angle)
            for harmonic, blur in pairs
        ]
        groups.append(([harmonic for harmonic, _ in pairs], np.array(filters * between, np.complex64)))
    return groups


def _bell(side: int, middles: Floats, spread: float) -> Floats:
    """Give weights along a side that sum to one. Places are shares of the side, from its centre."""
    weights = np.exp(-(((np.linspace(-0.5, 0.5, side) - middles) / spread) ** 2) / 2)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), np.float32)
