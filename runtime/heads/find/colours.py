"""The colours of a close view. The backbone was trained to heed them little, and they tell fruits apart."""

import cv2
import numpy as np

from mote_edge.runtime.encoder.features import softmax
from mote_edge.runtime.system.types import Floats, Pixels

_SIDE = 28
_BINS = (np.linspace(-1, 1.6, 14), np.linspace(-1, 2, 12))
"""Of the logs of red over green and of green over blue, which brightness does not change."""
_ALONG = softmax(-0.5 * (((np.arange(_SIDE) + 0.5) / _SIDE - 0.5) / 0.2) ** 2)
_WEIGHTS = np.outer(_ALONG, _ALONG).reshape(-1, 1)


def colours(view: Pixels) -> Floats:
    """Give the square root of a soft histogram that favours the centre: a unit vector."""
    small = cv2.resize(view, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    first, second = (
        softmax(-np.square((ratio.clip(bins[0], bins[-1])[:, None] - bins) / (bins[1] - bins[0])))
        for ratio, bins in zip(-np.diff(np.log(small + 8.0)).T, _BINS, strict=True)
    )
    return np.asarray(np.sqrt((_WEIGHTS * first).T @ second).ravel(), np.float32)
