"""Guessing the box in pictures that each show one thing, all of one class."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from mote_edge.runtime.data.boxes import areas
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.find.passes import Passes
from mote_edge.runtime.system.types import Floats, Picture

_CUT = 0.5
"""The thing is what is about this far from the usual token to the one most like it."""
_COMMON = 0.08
"""What is like this share of a picture, as the squares of a board are, is less salient."""
_PLAIN = 0.15
"""What is left of that for a large, plain thing."""
_SHRINKAGE = 10
_FINER = 4


def guess_boxes(pictures: Sequence[Picture], passes: Passes, background: Sequence[Picture] = ()) -> Floats:
    """Give a box for each picture: on what draws attention, and is unlike the background.

    That is the picture's own border, and any pictures of the empty scene.
    """
    if not pictures:
        return np.zeros((0, 4))
    tokens = [unit(passes.tokens(picture)) for picture in pictures]
    empty = [unit(passes.tokens(picture)) for picture in background]
    saliences = [
        _salience(each, passes.attention(picture), empty)
        for each, picture in zip(tokens, pictures, strict=True)
    ]
    seeds = unit(
        np.array([salience.ravel() ** 4 @ each for salience, each in zip(saliences, tokens, strict=True)])
    )
    seeds = _discriminants(np.vstack(tokens), unit(seeds + unit(seeds.sum(axis=0))))
    boxes = [
        _region((each @ seed).reshape(salience.shape), salience) * (picture.shape[1::-1] * 2)
        for picture, each, seed, salience in zip(pictures, tokens, seeds, saliences, strict=True)
    ]
    return np.reshape(boxes, (-1, 4))


def _discriminants(tokens: Floats, seeds: Floats) -> Floats:
    """Give the ways from the background to each seed, discounting those in which the background varies."""
    similarity = tokens @ seeds.mean(axis=0)
    usual = np.median(similarity)
    ground = tokens[similarity <= usual + _CUT * (similarity.max() - usual)]
    spread = np.cov(ground.T)
    spread += (_SHRINKAGE * np.trace(spread) / len(spread) + 1e-9) * np.eye(len(spread))
    return np.asarray(np.linalg.solve(spread, (seeds - ground.mean(axis=0)).T).T)


def _salience(tokens: Floats, attention: Floats, empty: Sequence[Floats]) -> Floats:
    side = math.isqrt(len(tokens))
    border = np.pad(np.zeros((side - 2, side - 2), bool), 1, constant_values=True).ravel()
    novelty = 1 - np.sort(tokens @ np.vstack([tokens[border], *empty]).T, axis=1)[:, -3:].mean(axis=1)
    drawn = cv2.resize(attention.reshape(math.isqrt(len(attention)), -1), (side, side))
    salience = cv2.GaussianBlur(drawn * novelty.reshape(side, side) ** 2, (0, 0), 0.8)
    rarity = 1 + _PLAIN - np.quantile(tokens @ tokens.T, 1 - _COMMON, axis=1)
    salience *= cv2.GaussianBlur(rarity.reshape(side, side), (0, 0), 0.5) ** 2
    return np.asarray(salience / max(float(salience.max()), 1e-20))


def _region(similarity: Floats, salience: Floats) -> Floats:
    """Similarity spills over by part of a token, which is much for a small thing, so that is cut higher."""
    across = len(similarity) * math.sqrt(areas(_patch(similarity, salience, _CUT)))
    return _patch(similarity, salience, min(0.36 + 0.8 / across, 0.7))


def _patch(similarity: Floats, salience: Floats, cut: float) -> Floats:
    """Bound the most salient patch of high similarity, in shares of the sides."""
    side, usual = _FINER * len(similarity), float(np.median(similarity))
    fine = cv2.resize(similarity, (side, side))
    high = fine >= min(usual + cut * (float(similarity.max()) - usual), fine.max())
    _, patches, bounds, _ = cv2.connectedComponentsWithStats(high.astype(np.uint8), connectivity=4)
    best = 1 + np.bincount(patches.ravel(), cv2.resize(salience, (side, side)).ravel())[1:].argmax()
    x, y, width, height = bounds[best, :4]
    return np.array([edge / side for edge in (x, y, x + width, y + height)])
