"""TUNA's choice of one expert: the one whose prediction has the least entropy."""

import numpy as np

from mote_edge.runtime.encoder.features import dot, softmax, unit
from mote_edge.runtime.system.types import Floats, Mask

SCALE = 20.0


def predictions(features: Floats, head: Floats) -> Floats:
    """Turn [..., width] features into probabilities, under a cosine head whose rows have unit length."""
    return softmax(SCALE * dot(unit(features), head))


def surest_prediction(features: Floats, head: Floats) -> tuple[Floats, Mask]:
    """Give the [images, classes] prediction of each image's surest expert, and mark that expert."""
    each = predictions(features, head)  # [images, experts, classes]; at this scale none rounds to zero
    chosen = (-each * np.log(each)).sum(axis=-1).argmin(axis=-1)
    return each[np.arange(len(each)), chosen], chosen[:, None] == np.arange(each.shape[1])
