"""A class's statistics for finding, from recipe 2 to 3, which has the colour histogram of labelling.

No picture is left to take the new histogram from. So the colours that would give the old one are estimated,
by Richardson-Lucy deconvolution, and are counted again in the new bins.
"""

import numpy as np

from mote_edge.runtime.encoder.colours import ColourBins
from mote_edge.runtime.encoder.features import softmax
from mote_edge.runtime.system.types import Arrays, Floats

_OLD_BINS = (np.linspace(-1, 1.6, 14), np.linspace(-1, 2, 12))
"""Of the logs of red over green, and of green over blue."""
_OLD_WIDTH, _OLD_DARK, _OLD_LENGTH, _NEW_LENGTH = 14 * 12, 8, 0.4, 0.3
_RATIOS = (np.linspace(-1, 1.8, 36), np.linspace(-1, 2.4, 36))
"""The same logs, of the colours that are tried."""
_BRIGHTEST = 140
"""The level taken for each colour's brightest channel. The old histogram does not tell it."""
_STEPS = 60


def present_object_statistics(arrays: Arrays) -> Arrays:
    """Any arrays but those of recipe 2 are given back as they are."""
    if not np.array_equal(arrays.get("recipe", ()), [2]):
        return arrays
    arrays = arrays | {"recipe": np.array([3])}
    if "statistics.means" not in arrays:  # background
        return arrays
    (mean,), (directions,) = (
        arrays[f"statistics.{name}"].astype(np.float32) for name in ("means", "directions")
    )
    own, steps = mean[None, -_OLD_WIDTH:], directions[:, -_OLD_WIDTH:]
    bins = ColourBins(1, arrays["statistics.parts"].shape[1], _NEW_LENGTH)
    rows = _recounted(np.vstack([own, own + steps, own - steps]) / _OLD_LENGTH, bins)
    new_steps = np.subtract(*np.split(rows[1:], 2)) / 2
    gained = np.square(new_steps).sum() - np.square(steps).sum()
    return arrays | {
        "statistics.means": np.hstack([mean[None, :-_OLD_WIDTH], rows[:1]]),
        "statistics.directions": np.hstack([directions[:, :-_OLD_WIDTH], new_steps])[None].astype(np.float16),
        "statistics.variances": arrays["statistics.variances"] + gained,
    }


def _recounted(roots: Floats, bins: ColourBins) -> Floats:
    """Turn the square roots of some old histograms into rows of the new kind."""
    first, second = (
        softmax(-np.square((ratios.clip(old[0], old[-1])[:, None] - old) / (old[1] - old[0])))
        for ratios, old in zip(_RATIOS, _OLD_BINS, strict=True)
    )
    counts = np.square(roots.clip(0)).reshape(len(roots), first.shape[1], -1)
    shares = np.ones((len(roots), len(first), len(second)))
    for _ in range(_STEPS):
        shares *= first @ (counts / (first.T @ shares @ second + 1e-12)) @ second.T
    red, green = (each.ravel() for each in np.meshgrid(*_RATIOS, indexing="ij"))
    logs = np.stack([red + green, green, np.zeros_like(green)], axis=1)
    colours = (_BRIGHTEST * np.exp(logs - logs.max(axis=1, keepdims=True)) - _OLD_DARK).clip(0)
    each_alone = bins.counts(colours[:, None], np.ones(1))
    return bins.rows(shares.reshape(len(roots), -1) @ (each_alone / each_alone.sum(axis=1, keepdims=True)))
