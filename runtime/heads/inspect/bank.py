"""Tokens of good parts, and how far other tokens lie from the nearest of them."""

from __future__ import annotations

import numpy as np

from mote_edge.runtime.system.types import Floats, Integers

WORST = 5
"""A part's score is the mean distance of so many of its tokens."""
_FIRST_CHUNK, _LARGEST_CHUNK = 256, 2048
_MOST_CANDIDATES = 4096


def score_of(distances: Floats) -> float:
    return float(np.sort(distances, axis=None)[-WORST:].mean())


class Bank:
    def __init__(self, tokens: Floats | Integers, photos: Integers, step: float = 1) -> None:
        """`photos` numbers the photo that each token is from. Whole numbers stay so, and count in `step`s."""
        order = np.random.RandomState(0).permutation(len(tokens))  # so that any chunk stands for all
        self._tokens, self._photos = tokens[order], photos[order]
        self._step = step
        self._half_squares = np.square(self._tokens, dtype=np.float32).sum(axis=1) * (step**2 / 2)

    def distances(self, tokens: Floats, floor: float = 0, without: int | None = None) -> Floats:
        """Give each token's distance to the nearest in the bank, leaving out those of one photo.

        Most tokens soon find one that is nearer than `floor`, and are searched no further: they get a
        distance that is below it, but may be too high. The `WORST` are always exact.
        """
        found = self._nearest(tokens, slice(_FIRST_CHUNK), without)
        likely = np.argsort(found)[-3 * WORST :]
        found[likely] = self._nearest(tokens[likely], slice(None), without)
        floor, start = min(floor, np.sort(found[likely])[-WORST:][0]), _FIRST_CHUNK
        while start < len(self._tokens) and len(open_ := np.flatnonzero(found >= floor)):
            chunk = slice(start, start := start + min(start, _LARGEST_CHUNK))
            found[open_] = np.minimum(found[open_], self._nearest(tokens[open_], chunk, without))
        return found

    def _nearest(self, tokens: Floats, chunk: slice, without: int | None) -> Floats:
        nearness = (tokens * self._step) @ self._tokens[chunk].astype(np.float32, copy=False).T
        nearness -= self._half_squares[chunk]
        if without is not None:
            nearness[:, self._photos[chunk] == without] = -np.inf
        squares = np.einsum("ij,ij->i", tokens, tokens) - 2 * nearness.max(axis=1, initial=-np.inf)
        return np.asarray(np.sqrt(squares.clip(0)))


def farthest_first(tokens: Floats, distances: Floats, number: int) -> Floats:
    """Choose tokens, each as far as can be from those before it. `distances` are to what is kept already."""
    candidates = np.argsort(-distances, kind="stable")[:_MOST_CANDIDATES]
    tokens, squares, chosen = tokens[candidates], distances[candidates] ** 2, []
    lengths = np.einsum("ij,ij->i", tokens, tokens)
    for _ in range(min(number, len(tokens))):
        chosen.append(at := int(squares.argmax()))
        np.minimum(squares, lengths + lengths[at] - 2 * (tokens @ tokens[at]), out=squares)
    return tokens[chosen]
