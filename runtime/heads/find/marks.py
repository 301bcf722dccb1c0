"""Telling look-alike classes apart by small marks, as a nine of hearts is told from a ten.

A class keeps the tokens of its close views, coarsely and in no order, and `parts`, its typical tokens. A view
is described by its best match to each part of the few classes in question, and a ridge regression on their
views finds the parts that matter. It is fitted when those classes first meet, so none stores anything of
another.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.find.passes import CLOSE_SIDE
from mote_edge.runtime.system.types import Arrays, Floats

_PARTS = 192
_RADIUS = 0.53
"""Tokens further from a view's centre, as a share of its side, show what lies around the thing."""
_SHRINKAGE = 0.3
_AXES = 128
_RIDGE = 0.3
_VOTE_SPREAD = 0.3
"""The standard deviation of the tokens' weights in a vote, as a share of the side."""
_ANY_MATCH = 0.4
"""The cosine that a token reaches to some part of a class that it is not of."""
_CLEAR_MATCH = 0.15
"""A lead in cosine that gives most of a token's vote."""
_LEVELS = 127
"""Whitened views are slow to make, and large, so they are cached in 8 bits."""
_OF_A_VIEW = ("view_means", "view_steps", "view_signs")


def remembered(tokens: Floats) -> Arrays:
    """Keep [views, tokens, width] as each view's mean, and one bit for each number's side of it."""
    tokens = _central(tokens)
    means = tokens.mean(axis=1, keepdims=True)
    signs = np.packbits(tokens > means, axis=-1)
    return {
        "parts": _typical(tokens),
        "view_means": means.astype(np.float16),
        "view_steps": np.abs(tokens - means).mean(axis=(1, 2), keepdims=True).astype(np.float16),
        "view_signs": np.stack([each[np.lexsort(each.T)] for each in signs]),  # which forgets their places
    }


def joined(first: Arrays, second: Arrays, share: float) -> Arrays:
    """Keep as many views as the first has, of which the second gives a share."""
    number = len(first["view_means"])
    taken = np.diff(np.floor(np.arange(number + 1) * share + 0.5))[:, None, None] > 0
    views = {name: np.where(taken, second[name], first[name]) for name in _OF_A_VIEW}
    return {"parts": _typical(_recalled(views)), **views}


class Marks:
    def __init__(self, classes: Sequence[Arrays]) -> None:
        self._classes = classes
        parts = np.concatenate([each["parts"] for each in classes]).astype(np.float32)
        self._centre, self.width = parts.mean(axis=0), parts.shape[1]
        spreads, axes = np.linalg.eigh(np.cov(parts.T))
        axes = axes / np.sqrt(spreads + _SHRINKAGE * spreads.mean() + 1e-9)
        self._axes = axes[:, -_AXES:].astype(np.float32)
        self._parts = [self._whitened(each["parts"]) for each in classes]
        for each in classes:  # so that damage shows now
            self._whitened_views({name: each[name][:1] for name in _OF_A_VIEW})
        self._views = lru_cache(32)(
            lambda index: np.rint(_LEVELS * self._whitened_views(classes[index])).astype(np.int8)
        )
        self._taught = lru_cache(512)(
            lambda index, other: self._matches(self._views(index).astype(np.float32), other) / _LEVELS**2
        )
        self._regression = lru_cache(1024)(self._fit)

    def whitened(self, tokens: Floats) -> Floats:
        """Prepare [views, tokens, width] of one thing for the two methods below."""
        return self._whitened(_central(tokens))

    def vote(self, tokens: Floats, own: int, rivals: Sequence[int]) -> float:
        """Give 1 if all tokens are nearer to one class's parts than to its rivals', and -1 if none is."""
        ours, *theirs = (self._cosines(tokens, each).max(axis=-1) for each in (own, *rivals))
        leads = ours - np.max([np.full_like(ours, _ANY_MATCH), *theirs], axis=0)
        radii = _radii(CLOSE_SIDE**2)
        weights = np.exp(-0.5 * (radii[radii < _RADIUS] / _VOTE_SPREAD) ** 2)
        return float(np.tanh(leads / _CLEAR_MATCH).mean(axis=0) @ weights / weights.sum())

    def __call__(self, tokens: Floats, among: Sequence[int]) -> Floats:
        """Score one thing for some classes. The right one leads by about 1."""
        ordered = tuple(sorted(among))
        centre, weights = self._regression(ordered)
        matches = np.hstack([self._matches(tokens, each) for each in ordered]).mean(axis=0)
        return np.asarray(((matches - centre) @ weights)[np.searchsorted(ordered, among)])

    def _fit(self, among: tuple[int, ...]) -> tuple[Floats, Floats]:
        rows = [np.hstack([self._taught(index, other) for other in among]) for index in among]
        targets = np.repeat(np.eye(len(among)), list(map(len, rows)), axis=0) - 1 / len(among)
        matches = np.vstack(rows)
        centre = matches.mean(axis=0)
        kernel = (matches - centre) @ (matches - centre).T
        kernel += (_RIDGE * np.trace(kernel) / len(kernel) + 1e-6) * np.eye(len(kernel), dtype=np.float32)
        return centre, (matches - centre).T @ np.linalg.solve(kernel, targets)

    def _matches(self, tokens: Floats, index: int) -> Floats:
        return np.asarray(np.square(self._cosines(tokens, index).max(axis=1, initial=0)))

    def _cosines(self, tokens: Floats, index: int) -> Floats:
        """Give [views, tokens, parts] for one class."""
        cosines = tokens.reshape(-1, tokens.shape[-1]) @ self._parts[index].T
        return np.asarray(cosines.reshape(*tokens.shape[:2], -1))

    def _whitened_views(self, arrays: Arrays) -> Floats:
        """Whiten what `_recalled` gives, without the time that it takes to write that out."""
        means, steps = (arrays[name].astype(np.float32) for name in ("view_means", "view_steps"))
        signs = np.unpackbits(arrays["view_signs"], axis=-1, count=self.width)
        turned = (signs.reshape(-1, self.width).astype(np.float32) @ self._axes).reshape(*signs.shape[:2], -1)
        return unit(2 * steps * turned + (means - steps - self._centre) @ self._axes)

    def _whitened(self, tokens: Floats) -> Floats:
        flat = (tokens - self._centre).reshape(-1, tokens.shape[-1])
        return unit(flat @ self._axes).reshape(*tokens.shape[:-1], -1)


def _radii(tokens: int) -> Floats:
    """Give each token's distance from the centre of its view, as a share of the side."""
    side = math.isqrt(tokens)
    offsets = (np.arange(side) + 0.5) / side - 0.5
    return np.asarray(np.hypot(offsets[:, None], offsets).ravel())


def _central(tokens: Floats) -> Floats:
    return tokens[:, _radii(tokens.shape[1]) < _RADIUS]


def _recalled(arrays: Arrays) -> Floats:
    means, steps = (arrays[name].astype(np.float32) for name in ("view_means", "view_steps"))
    signs = np.unpackbits(arrays["view_signs"], axis=-1, count=means.shape[-1])
    return np.asarray(means - steps + 2 * steps * signs)


def _typical(tokens: Floats) -> Floats:
    """Spherical k-means about the mean."""
    tokens = tokens.reshape(-1, tokens.shape[-1])
    mean = tokens.mean(axis=0)
    tokens = tokens - mean
    parts = tokens[np.random.default_rng(0).permutation(len(tokens))[:_PARTS]]
    for _ in range(3):
        nearest = (tokens @ unit(parts).T).argmax(axis=1)
        members = (tokens[nearest == index] for index in range(len(parts)))
        parts = np.array(
            [each.mean(axis=0) if len(each) else part for each, part in zip(members, parts, strict=True)]
        )
    return np.asarray(parts + mean, np.float16)
