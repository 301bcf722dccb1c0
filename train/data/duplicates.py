"""Finding look-alike photos among tens of thousands, without comparing all pairs."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mote_edge.runtime.data.duplicates import SIDE, Signature, near_duplicates
from mote_edge.runtime.system.types import Floats, Integers

_ROUNDS = 10
_BUCKET = 256
_NEAREST = 2
_COPY_LEVELS = 6  # what resizing and re-encoding do to a signature


def linked_groups(items: int, links: Sequence[tuple[int, int]]) -> Integers:
    """Give each item the first one that a chain of links joins it to."""
    graph = coo_array((np.ones(len(links)), np.array(links, int).reshape(-1, 2).T), shape=(items, items))
    _, groups = connected_components(graph, directed=False)
    firsts: Integers = np.unique(groups, return_index=True)[1][groups]
    return firsts


def group_near_duplicates(signatures: Signature) -> Integers:
    links: list[tuple[int, int]] = []
    points, random = _points(signatures), np.random.default_rng(0)
    for _ in range(_ROUNDS):
        for first, second in _near_pairs(points, linked_groups(len(points), links), random):
            near = near_duplicates(signatures[first], signatures[second])
            links += zip(first[near].tolist(), second[near].tolist(), strict=True)
    return linked_groups(len(points), links)


def copies_across(signatures: Signature, kinds: Integers) -> list[tuple[int, int]]:
    """List pairs of different kinds that are one photo, perhaps resized or saved again."""
    pairs: set[tuple[int, int]] = set()
    points, random = _points(signatures), np.random.default_rng(0)
    for _ in range(_ROUNDS):
        for first, second in _near_pairs(points, kinds, random):
            apart = np.abs(signatures[first].astype(np.int16) - signatures[second]).max(axis=(1, 2, 3))
            same = apart <= _COPY_LEVELS
            pairs.update(zip(first[same].tolist(), second[same].tolist(), strict=True))
    return sorted(pairs)


def _points(signatures: Signature) -> Floats:
    """Halve the grid, which shake moves less, and take out the exposure."""
    cells = signatures.reshape(-1, SIDE // 2, 2, SIDE // 2, 2, 3).mean(axis=(2, 4), dtype=np.float32)
    points = cells.reshape(-1, 3 * (SIDE // 2) ** 2)
    brightness = points.mean(axis=1, keepdims=True) + 8
    points /= brightness
    points += 0.1 * np.log(brightness) - 1.5  # a trace of it keeps black from white
    return np.asarray(points)


def _near_pairs(
    points: Floats, kinds: Integers, random: np.random.Generator
) -> Iterator[tuple[Integers, Integers]]:
    """Pair each point with the nearest of other kinds in its bucket, the lower index first."""
    for bucket in _buckets(points, np.arange(len(points)), random):
        alike = kinds[bucket, None] == kinds[bucket]
        if alike.all():
            continue
        centred = points[bucket] - points[bucket].mean(axis=0)
        distances = np.square(centred).sum(axis=1) - 2 * centred @ centred.T  # less a constant in each row
        distances[alike] = np.inf
        columns = distances.argpartition(_NEAREST - 1, axis=1)[:, :_NEAREST].ravel()
        rows = np.arange(len(bucket)).repeat(_NEAREST)
        pairs = np.sort(bucket[np.stack([rows, columns])][:, ~alike[rows, columns]], axis=0)
        first, second = np.unique(pairs, axis=1)
        yield first, second


def _buckets(points: Floats, members: Integers, random: np.random.Generator) -> Iterator[Integers]:
    """Halve along the line through two members, again and again: near points seldom part."""
    if len(members) <= _BUCKET:
        yield members
        return
    one, other = points[random.choice(members, 2, replace=False)]
    members = random.permutation(members)  # so that equal points meet others in each round
    for half in np.array_split(members[(points[members] @ (one - other)).argsort(kind="stable")], 2):
        yield from _buckets(points, half, random)
