"""Boxes from tokens, by two ridge regressions: how near a token is to a centre or a side, and its box.

Each regression is kept as the sums of products of its inputs and targets, so sums from any pictures add up.
Boxes here are in shares of the picture's sides.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.boxes import areas, around, centres, intersections, overlaps, sizes
from mote_edge.runtime.heads.find.sides import fit_sides, side_targets
from mote_edge.runtime.system.types import Arrays, Floats

DENSE, CNN = ("centre", "box"), ("cnn_centre", "cnn_box")
"""The names of each pass's sums, among a class's statistics."""
_TARGETS = 4
"""Centre-ness in each quarter of a token; or the box's offset and the logs of its size."""
_CENTRE_SPREAD = 0.22
"""The standard deviation of centre-ness, as a share of a box's side."""
_RIDGE = 1e-5
_USUAL_GAIN = 0.77
_SIDES_WEIGHT = 0.3
"""The part that the clearness of its sides has in a box's strength."""
_LEAST_VOTE = 0.12
_AGREEING = 0.45
_SUPPRESSED = 0.3
"""Both are overlaps."""
_CONTAINED = 0.7


class Sums(NamedTuple):
    centre: Floats
    box: Floats

    @classmethod
    def of(cls, inputs: Floats, boxes: Floats) -> "Sums":
        """Sum one picture's [tokens, inputs]."""
        side = math.isqrt(len(inputs))
        places = _places(side)
        across, down = _bells((np.arange(2 * side) + 0.5) / (2 * side), boxes, side)
        fine = (down[:, :, None] * across[:, None]).max(axis=0, initial=0)
        centreness = fine.reshape(side, 2, side, 2).swapaxes(1, 2).reshape(-1, _TARGETS)
        rows = np.hstack([inputs, centreness, side_targets(boxes, side)])
        near = np.zeros((0, inputs.shape[1] + _TARGETS))
        if len(boxes):
            apart = np.square((places[:, None] - centres(boxes)) / np.maximum(0.3 * sizes(boxes), 0.5 / side))
            own, nearness = (
                boxes[apart.sum(axis=-1).argmin(axis=1)],
                np.exp(-apart.sum(axis=-1).min(axis=1) / 2),
            )
            weights = nearness / np.sqrt(np.maximum(areas(own) * side**2, 1))  # large things have more tokens
            near = np.hstack([inputs, (centres(own) - places) / sizes(own), np.log(sizes(own))])
            near = (near * np.sqrt(weights)[:, None])[nearness > 0.15]
        return cls(rows.T @ rows, near.T @ near)

    @classmethod
    def total(cls, parts: Iterable["Sums"]) -> "Sums":
        centre = box = np.zeros((1, 1))
        for part in parts:
            centre, box = centre + part.centre, box + part.box
        return cls(centre, box)

    @classmethod
    def stored(cls, classes: Iterable[Arrays], names: Sequence[str]) -> "Sums":
        """Add up one pass's sums in the statistics of some classes."""
        factors = ([_factor(each[name]) for name in names] for each in classes)
        return cls.total(cls(centre @ centre.T, box @ box.T) for centre, box in factors)

    def packed(self, names: Sequence[str], weight: float = 1) -> Arrays:
        """Give the triangles of Cholesky factors in 16 bits. Rounding those is like noise in the inputs."""
        arrays = {}
        for name, sums in zip(names, self, strict=True):
            jitter = (1e-6 * np.trace(sums) / len(sums) + 1e-12) * np.eye(len(sums))
            factor = np.linalg.cholesky(weight * (sums + jitter))
            arrays[name] = factor[np.tri(len(sums), dtype=bool)].astype(np.float16)
        return arrays


def _factor(triangle: Floats) -> Floats:
    factor = np.zeros((math.isqrt(2 * len(triangle)),) * 2)
    factor[np.tri(len(factor), dtype=bool)] = triangle
    return factor


class Regressions:
    """Both regressions of one pass, fitted to some classes."""

    def __init__(self, classes: Iterable[Arrays], names: Sequence[str]) -> None:
        sums, self._name = Sums.stored(classes, names), names[0]
        inputs = len(sums.box) - _TARGETS
        near, own = _solve(sums.centre, inputs), slice(inputs, inputs + _TARGETS)
        # A regression answers more faintly the more background it has seen. That is measured, and undone.
        gain = np.trace(sums.centre[own, :inputs] @ near[:, :_TARGETS])
        gain /= max(np.trace(sums.centre[own, own]), 1e-9)
        near *= _USUAL_GAIN / max(gain, _USUAL_GAIN / 3)
        self._weights = np.hstack([near, _solve(sums.box, inputs)]).astype(np.float32)

    def __call__(self, inputs: Floats) -> Floats:
        """Give a row of outputs for each token, as `boxes_in` takes them."""
        return inputs @ self._weights

    def fit(self, statistics: Arrays) -> float:
        """Give the share of the centre-ness in one class's scenes that is explained. Background has 1."""
        factor, inputs = _factor(statistics[self._name]), len(self._weights)
        said, true = self._weights[:, :_TARGETS].T @ factor[:inputs], factor[inputs : inputs + _TARGETS]
        if np.square(true).sum() < 1:
            return 1.0
        return float((said * true).sum() ** 2 / (np.square(said).sum() * np.square(true).sum() + 1e-12))


def boxes_in(outputs: Floats, least: float) -> tuple[Floats, Floats]:
    """Give boxes and their strengths, the strongest first. A clear thing's is near 1."""
    side = math.isqrt(len(outputs))
    places, votes = _places(side).astype(np.float32), outputs[:, :_TARGETS].max(axis=1)
    extents = np.exp(outputs[:, -2:].clip(-5, 0))
    voters = votes > _LEAST_VOTE
    boxes, votes = around(places + outputs[:, -4:-2] * extents, extents).clip(0, 1)[voters], votes[voters]
    agree = overlaps(boxes, boxes) > _AGREEING
    weights = agree * votes**2
    boxes = weights @ boxes / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    # One token's vote is noisy, so it is joined by how well all the votes for its box fit a centre there.
    across, down = _bells(places[:side, 0], boxes, side)
    rows, columns = np.divmod(np.flatnonzero(voters), side)
    squares = np.square(across).sum(axis=1) * np.square(down).sum(axis=1)
    support = (down[:, rows] * across[:, columns] * agree) @ votes / np.maximum(squares, 1)
    strengths = np.sqrt(votes * support)
    boxes, strengths = boxes[strengths >= 0.8 * least], strengths[strengths >= 0.8 * least]
    kept = suppress(boxes, strengths)
    boxes, clearness = fit_sides(boxes[kept].astype(float), outputs[:, _TARGETS:-_TARGETS], side)
    strengths = strengths[kept] ** (1 - _SIDES_WEIGHT) * (1.6 * clearness) ** _SIDES_WEIGHT
    kept = [index for index in suppress(boxes, strengths) if strengths[index] >= least]
    return boxes[kept], strengths[kept]


def suppress(boxes: Floats, scores: Floats) -> list[int]:
    """List the boxes that no better one overlaps much, holds or lies in."""
    shared, own = intersections(boxes, boxes), areas(boxes)
    clash = shared > _SUPPRESSED * (own[:, None] + own - shared)
    clash |= shared > _CONTAINED * np.minimum.outer(own, own)
    kept, beaten = [], np.zeros(len(boxes), bool)
    for index in np.argsort(-scores, kind="stable").tolist():
        if not beaten[index]:
            kept.append(index)
            beaten |= clash[index]
    return kept


def _solve(sums: Floats, inputs: int) -> Floats:
    ridge = _RIDGE * max(sums[inputs - 1, inputs - 1], 1) * np.eye(inputs)  # the last input is always 1
    return np.asarray(np.linalg.solve(sums[:inputs, :inputs] + ridge, sums[:inputs, inputs:]))


def _places(side: int) -> Floats:
    steps = (np.arange(side) + 0.5) / side
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)


def _bells(steps: Floats, boxes: Floats, side: int) -> Floats:
    """Give [2, boxes, steps]: centre-ness along x and along y, whose product is that of a place."""
    spreads = np.maximum(_CENTRE_SPREAD * sizes(boxes), 0.4 / side)
    return np.asarray(np.exp(-np.square((steps - centres(boxes).T[..., None]) / spreads.T[..., None]) / 2))
