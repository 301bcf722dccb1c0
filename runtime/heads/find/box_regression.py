"""Boxes from tokens, by two ridge regressions: how near a token is to a centre or a side, and its box.

Each regression is kept as the sums of products of its inputs and targets, so sums from any pictures add up.
Boxes here are in shares of the picture's sides.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.boxes import areas, around, centres, intersections, overlaps, sizes
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.find.sides import fit_sides, side_targets
from mote_edge.runtime.system.types import Floats

_TARGETS = 4
"""Centre-ness in each quarter of a token; or the box's offset and the logs of its size."""
_NEIGHBOURS = [(y * far, x * far) for far in (1, 2, 3) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]
_SIMILARITY_WEIGHT = 0.3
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
    def of(cls, tokens: Floats, boxes: Floats) -> "Sums":
        """Sum one picture's [tokens, width]."""
        inputs, side = _inputs(tokens), math.isqrt(len(tokens))
        places = _places(side)
        quarters = places[:, None] + (_places(2) - 0.5) / side
        centreness = _centreness(quarters, boxes, side).max(axis=-1, initial=0)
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


def packed(sums: Floats) -> Floats:
    """Give the triangle of a Cholesky factor in 16 bits. Rounding that is like slight noise in the inputs."""
    jitter = 1e-6 * np.trace(sums) / len(sums) + 1e-12
    return np.linalg.cholesky(sums + jitter * np.eye(len(sums)))[np.tril_indices(len(sums))].astype(
        np.float16
    )


def unpacked(triangle: Floats) -> Floats:
    factor = np.zeros((math.isqrt(2 * len(triangle)),) * 2)
    factor[np.tril_indices(len(factor))] = triangle
    return factor @ factor.T


class Heads:
    def __init__(self, sums: Sums) -> None:
        inputs = len(sums.box) - _TARGETS
        near, own = _solve(sums.centre, inputs), slice(inputs, inputs + _TARGETS)
        # A regression answers more faintly the more background it has seen. That is measured, and undone.
        gain = np.trace(sums.centre[own, :inputs] @ near[:, :_TARGETS])
        gain /= max(np.trace(sums.centre[own, own]), 1e-9)
        near *= _USUAL_GAIN / max(gain, _USUAL_GAIN / 3)
        self._weights = np.hstack([near, _solve(sums.box, inputs)]).astype(np.float32)

    def __call__(self, tokens: Floats, least: float) -> tuple[Floats, Floats]:
        """Give boxes and their strengths, the strongest first. A clear thing's is near 1."""
        side, outputs = math.isqrt(len(tokens)), _inputs(tokens) @ self._weights
        places, votes = _places(side), outputs[:, :_TARGETS].max(axis=1)
        extents = np.exp(outputs[:, -2:].clip(-5, 0))
        voters = votes > _LEAST_VOTE
        boxes, votes = around(places + outputs[:, -4:-2] * extents, extents).clip(0, 1)[voters], votes[voters]
        agree = overlaps(boxes, boxes) > _AGREEING
        weights = agree * votes**2
        boxes = weights @ boxes / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        # One token's vote is noisy, so it is joined by how well all the votes for its box fit a centre there.
        expected = _centreness(places, boxes, side).T
        support = (expected[:, voters] * agree) @ votes / np.maximum(np.square(expected).sum(axis=1), 1)
        strengths = np.sqrt(votes * support)
        boxes, strengths = boxes[strengths >= 0.8 * least], strengths[strengths >= 0.8 * least]
        kept = suppress(boxes, strengths)
        boxes, clearness = fit_sides(boxes[kept], outputs[:, _TARGETS:-_TARGETS], side)
        strengths = strengths[kept] ** (1 - _SIDES_WEIGHT) * (1.6 * clearness) ** _SIDES_WEIGHT
        kept = [index for index in suppress(boxes, strengths) if strengths[index] >= least]
        return boxes[kept], strengths[kept]


def suppress(boxes: Floats, scores: Floats) -> list[int]:
    """List the boxes that no better one overlaps much, holds or lies in."""
    smaller = np.maximum(np.minimum.outer(areas(boxes), areas(boxes)), 1e-12)
    clash = (overlaps(boxes, boxes) > _SUPPRESSED) | (intersections(boxes, boxes) / smaller > _CONTAINED)
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable").tolist():
        if not clash[index, kept].any():
            kept.append(index)
    return kept


def _solve(sums: Floats, inputs: int) -> Floats:
    ridge = _RIDGE * max(sums[inputs - 1, inputs - 1], 1) * np.eye(inputs)  # the last input is always 1
    return np.asarray(np.linalg.solve(sums[:inputs, :inputs] + ridge, sums[:inputs, inputs:]))


def _inputs(tokens: Floats) -> Floats:
    """Each token, its similarity to those around it, which shows where a thing ends, and a one."""
    side, tokens = math.isqrt(len(tokens)), unit(tokens)
    grid = tokens.reshape(side, side, -1)
    padded = np.pad(grid, ((3, 3), (3, 3), (0, 0)))
    similarity = [
        np.einsum("yxw,yxw->yx", grid, padded[3 + y :, 3 + x :][:side, :side]) for y, x in _NEIGHBOURS
    ]
    return np.hstack(
        [tokens, _SIMILARITY_WEIGHT * np.reshape(similarity, (-1, side**2)).T, np.ones_like(tokens[:, :1])]
    )


def _places(side: int) -> Floats:
    steps = (np.arange(side) + 0.5) / side
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)


def _centreness(places: Floats, boxes: Floats, side: int) -> Floats:
    apart = (places[..., None, :] - centres(boxes)) / np.maximum(_CENTRE_SPREAD * sizes(boxes), 0.4 / side)
    return np.asarray(np.exp(-(apart[..., 0] ** 2 + apart[..., 1] ** 2) / 2))
