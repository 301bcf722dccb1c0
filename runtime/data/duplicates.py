"""Telling whether two pictures show the same view."""

import hashlib
import math
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from mote_edge.runtime.data.details import detail, differ_in_detail
from mote_edge.runtime.system.types import Floats, Integers, Mask, Picture

SIDE = 12
Signature: TypeAlias = NDArray[np.uint8]
"""[..., SIDE, SIDE, 3]: the mean colour of each cell of a grid over the picture."""

_NOISE = 10.0  # levels by which any cell may differ
_SHAKE = 0.5  # and this share of the range of the cells round it, as an edge that moves a little does
_EXPOSURE = 1.1
_MOST_MEAN_DIFFERENCE = 24
_FINE_SIDE = 4 * SIDE  # a step on this grid is 2% of the picture
_NEAREST = 16


def signature(picture: Picture) -> Signature:
    """Reduce a picture of any size to 432 bytes."""
    return np.asarray(cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)


def near_duplicates(first: Signature, second: Signature) -> Mask:
    """Mark the pairs that differ only by noise, encoding, size, slight shake or a little exposure.

    Leading axes broadcast: `near_duplicates(new, kept).any()` tests one signature against a stack.
    Every cell must agree, so a small item that changes before a fixed camera makes a new picture.
    """
    first, second = np.broadcast_arrays(first, second)
    pairs = first.shape[:-3]
    first, second = first.reshape(-1, SIDE, SIDE, 3), second.reshape(-1, SIDE, SIDE, 3)
    near: Mask = _apart(first, second) <= _MOST_MEAN_DIFFERENCE * SIDE * SIDE * 3
    near[near] = _agree(first[near].astype(np.float32), second[near].astype(np.float32))
    return near.reshape(pairs)


def same_view(first: Picture, second: Picture) -> bool:
    """Say whether two pictures are near-duplicates, down to parts too small for their signatures."""
    near = near_duplicates(signature(first), signature(second))
    return bool(near) and not differ_in_detail(detail(first), detail(second))


def photo_hash(picture: Picture) -> str:
    """Give 12 hex digits that a photo keeps under any name, and in any format that loses nothing."""
    return hashlib.sha256(np.ascontiguousarray(picture).data).hexdigest()[:12]


class SeenViews:
    """Remembers pictures by their signatures and, as JPEGs of a few kilobytes, their details."""

    def __init__(self, most: float = math.inf) -> None:
        self._most = most
        self._signatures = bytearray()
        self._details: list[Picture] = []

    def add(self, picture: Picture) -> None:
        self._signatures += signature(picture).tobytes()
        self._details.append(_packed(picture))
        if len(self._details) > self._most:
            del self._signatures[: SIDE * SIDE * 3], self._details[0]

    def add_if_new(self, picture: Picture) -> bool:
        if new := not self.repeats(picture):
            self.add(picture)
        return new

    def repeats(self, picture: Picture) -> bool:
        """Say whether a picture shows a view again, allowing for a hand that is not quite still."""
        fine = cv2.resize(picture, (_FINE_SIDE, _FINE_SIDE), interpolation=cv2.INTER_AREA)
        padded = np.pad(fine, ((1, 1), (1, 1), (0, 0)), mode="edge")
        nudged = [padded[top:, left:][:_FINE_SIDE, :_FINE_SIDE] for top in range(3) for left in range(3)]
        seen = np.frombuffer(self._signatures, np.uint8).reshape(-1, SIDE, SIDE, 3)
        nearest = _apart(signature(fine), seen).argsort()[:_NEAREST]
        near = near_duplicates(np.stack(list(map(signature, nudged)))[:, None], seen[nearest]).any(axis=0)
        if not near.any():
            return False
        own = _decoded(_packed(picture))  # with the same loss as the others
        return not all(differ_in_detail(own, _decoded(self._details[index])) for index in nearest[near])


def _packed(picture: Picture) -> Picture:
    return cv2.imencode(".jpg", detail(picture), [cv2.IMWRITE_JPEG_QUALITY, 92])[1]


def _decoded(jpeg: Picture) -> Picture:
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))


def _apart(first: Signature, second: Signature) -> Integers:
    difference = np.maximum(first, second) - np.minimum(first, second)
    return np.asarray(difference.sum(axis=(1, 2, 3), dtype=np.int32))


def _agree(first: Floats, second: Floats) -> Mask:
    cells = (1, 2, 3)
    gain = (second.mean(cells, keepdims=True) + 1) / (first.mean(cells, keepdims=True) + 1)
    half_gain = np.sqrt(gain.clip(1 / _EXPOSURE, _EXPOSURE))
    first, second = first * half_gain, second / half_gain
    allowed = _NOISE + _SHAKE * np.minimum(_local_range(first), _local_range(second))
    return np.asarray((np.abs(first - second) <= allowed).all(cells))


def _local_range(cells: Floats) -> Floats:
    padded = np.pad(cells, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")
    spans = [padded[:, row : row + SIDE, column : column + SIDE] for row in range(3) for column in range(3)]
    return np.asarray(np.ptp(spans, axis=0))
