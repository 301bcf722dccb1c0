"""Clustering pictures by their descriptors."""

import numpy as np

from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.system.types import Floats

SIMILAR = 0.88
"""The least mean cosine between the descriptors of two groups that are joined.

It is high, since a class in two groups costs a tap, and two classes in one group teach a mistake.
"""


def cluster(descriptors: Floats, threshold: float = SIMILAR) -> list[list[int]]:
    """Join by average linkage. Gives the rows of each group in order, the largest group first."""
    cosines = np.einsum("iw,jw->ij", unit(descriptors), unit(descriptors))
    np.fill_diagonal(cosines, -np.inf)
    groups = {row: [row] for row in range(len(descriptors))}
    while cosines.max() >= threshold:
        first, second = divmod(int(cosines.argmax()), len(cosines))
        share = len(groups[first]) / (len(groups[first]) + len(groups[second]))
        cosines[first] = cosines[:, first] = share * cosines[first] + (1 - share) * cosines[second]
        cosines[second] = cosines[:, second] = -np.inf
        groups[first] += groups.pop(second)
    return sorted(map(sorted, groups.values()), key=lambda rows: (-len(rows), rows[0]))
