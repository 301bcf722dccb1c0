"""Finding classes that are each other's mirror image, such as a left and a right glove."""

import numpy as np

from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.label.sampling import Describe, Sample, described, labels_of
from mote_edge.runtime.system.types import Floats, Integers

_OPPOSITE = -0.06  # a mean cosine between what mirroring does to the photos of two classes, beyond chance
_LEAST_SHARE = 0.3  # of the squared distance between two classes
_CHANCE = 2.5  # standard deviations


def mirror_pairs(sample: Sample, preprocessing: Preprocessing, describe: Describe) -> list[tuple[int, int]]:
    """List the pairs of classes, by their places in the sample, that mirrored views would mix up."""
    if len(sample) < 2:
        return []
    pixels = [preprocessing(picture) for each in sample for picture in each]
    plain, mirrored = described(pixels, describe), described([each[:, ::-1] for each in pixels], describe)
    return pairs_in(plain, mirrored, labels_of(sample))


def pairs_in(plain: Floats, mirrored: Floats, labels: Integers) -> list[tuple[int, int]]:
    """Mirroring moves such classes in opposite ways: plainly so, or by much of the way between them."""
    handed, either = plain - mirrored, plain + mirrored
    members = np.eye(labels.max() + 1)[labels].T
    counts = members.sum(axis=1)
    shares = members / counts[:, None]
    cosines = unit(handed) @ unit(handed).T
    mean, spread = shares @ cosines @ shares.T, np.sqrt(shares @ np.square(cosines) @ shares.T)
    chance = _CHANCE * spread / np.sqrt(np.outer(counts, counts))
    by_hand, otherwise = _distances(handed, members), _distances(either, members)
    mostly = (by_hand > 0) & (by_hand > _LEAST_SHARE * (by_hand + otherwise))
    paired = mean + chance < np.where(mostly, 0, _OPPOSITE)
    return [(int(one), int(other)) for one, other in zip(*np.nonzero(np.triu(paired, 1)), strict=True)]


def _distances(vectors: Floats, members: Floats) -> Floats:
    """Give squared distances between the classes' means, less what the chance of few photos adds."""
    centred, counts = vectors - vectors.mean(axis=0), members.sum(axis=1)
    products = centred @ centred.T
    np.fill_diagonal(products, 0)
    means = members @ products @ members.T / np.maximum(np.outer(counts, counts) - np.diag(counts), 1)
    return np.asarray(np.add.outer(means.diagonal(), means.diagonal()) - 2 * means)
