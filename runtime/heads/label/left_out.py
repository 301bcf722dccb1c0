"""What a new photo of a taught class would score, from the stored statistics alone.

The whitening was fitted to the taught photos, so it shrinks their spread more than that of new ones. Each
class is left out of it in turn, and its photos' spread then counts as that of photos never seen.
"""

import numpy as np

from mote_edge.runtime.encoder.features import dot
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.whitened import WhitenedPrototypes
from mote_edge.runtime.system.types import Floats

_RIVALS = 3
_USUAL_WEIGHT = 2
"""In a cluster's variance, that of all clusters counts as this many photos."""


def has_spread(stats: ClassStatistics) -> bool:
    """Say whether any class has photos that differ. Otherwise nothing shows how a new one would."""
    return bool(stats.clusters.descriptor.directions.any())


class LeftOut:
    """It needs a catalogue that has spread, and leaves out at most `most` of its clusters."""

    def __init__(self, stats: ClassStatistics, frozen: WhitenedPrototypes, most: int) -> None:
        moments, photos = stats.clusters.descriptor, stats.photos
        varied = np.flatnonzero(moments.directions.any(axis=(1, 2)))
        self._stats, self._prototypes, self._some = (
            stats,
            frozen.prototypes,
            varied[:: -(-len(varied) // most)],
        )
        directions = moments.directions[self._some].astype(np.float32)
        self._powers, total = np.square(directions).sum(axis=(1, 2)), float(photos @ moments.variances)
        seen: Floats = frozen.whiten.differences(directions.reshape(-1, directions.shape[2])).reshape(
            directions.shape
        )
        # Woodbury's identity takes a cluster's own directions out of the covariance.
        weights = photos[self._some, None, None] * directions.shape[2] / total
        self._unseen = np.linalg.solve(np.eye(seen.shape[1]) - weights * seen @ seen.swapaxes(1, 2), seen)
        self.gain = float((self._unseen * seen).sum() / self._powers.sum())
        """What whitening multiplies a new photo's squared distance from its cluster by."""
        usual = total / max(1.0, float((photos - 1).sum()))
        variances = (photos * moments.variances + _USUAL_WEIGHT * usual) / (photos - 1 + _USUAL_WEIGHT)
        noise, lengths = variances * self.gain, np.square(frozen.lengths) + 1e-12
        signal = np.maximum(
            lengths - noise / photos, 0.1 * lengths
        )  # the mean of few photos is longer by noise
        self.cosines: Floats = (signal / np.sqrt(lengths * (signal + noise))).astype(np.float32)
        """[clusters]: of a new photo to its own prototype."""
        self._variances = variances * (1 + 1 / photos) / (signal + noise)

    def lead(self) -> tuple[float, float]:
        """Give a new photo's usual lead over the nearest other classes, and its standard deviation."""
        columns, own = self._stats.class_of_cluster, self._prototypes[self._some]
        alike = np.where(columns[self._some, None] == columns, -2, dot(own, self._prototypes))
        rivals = np.argsort(-alike, axis=1)[:, : min(_RIVALS, len(self._stats.owner) - 1)]
        towards = own[:, None] - self._prototypes[rivals] if rivals.size else own[:, None]
        along = np.square(self._unseen @ towards.swapaxes(1, 2)).sum(axis=1).mean(axis=1)
        deviation = np.sqrt(np.mean(along / (self._powers + 1e-12) * self._variances[self._some]))
        usual = np.median(self.cosines[self._some] * (1 - alike.max(axis=1).clip(0)))
        return float(usual), max(float(deviation), 1e-3)
