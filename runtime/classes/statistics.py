"""What is remembered of a class in place of its photos."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mote_edge.runtime.encoder.features import Features, end_to_end
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.types import Arrays, Floats, Integers, Mask

HANDEDNESS_DIRECTIONS = 8

_ENOUGH_ROWS = 512
"""For the main directions of a covariance. More rows are thinned evenly."""


class Moments(NamedTuple):
    """Each class's mean and spread in one kind of feature."""

    means: Floats
    """[classes, width]: the prototypes."""
    directions: Floats
    """[classes, directions, width]: rows whose outer products sum to the main part of the covariance."""
    variances: Floats
    """[classes]: the trace of the whole covariance."""

    @classmethod
    def of_class(cls, features: Floats, directions: int) -> Moments:
        """Summarise one class's [photos, width] features."""
        mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        deviations = (features - mean) / np.float32(np.sqrt(len(features)))
        variance = np.array([np.einsum("iw,iw->", deviations, deviations)], np.float32)
        return cls(mean[None], main_directions(deviations, directions)[None], variance)

    def zeros(self, classes: int) -> Moments:
        """Give rows of the same shape that say nothing."""
        return Moments(*(np.zeros((classes, *part.shape[1:]), part.dtype) for part in self))


def main_directions(rows: Floats, count: int) -> Floats:
    """Give `count` rows whose outer products sum to the main part of what those of the given rows sum to."""
    kept = np.zeros((count, rows.shape[1]), np.float16)
    if kept.size and len(rows := rows[rows.any(axis=1)]):
        sample = rows[:: math.ceil(len(rows) / _ENOUGH_ROWS)].astype(np.float64)
        sample *= math.sqrt(len(rows) / len(sample))
        strongest = np.linalg.eigh(sample @ sample.T)[1][:, : -count - 1 : -1]
        kept[: len(sample)] = strongest.T @ sample
    return kept


@dataclass(frozen=True)
class Statistics:
    """A row for each cluster of a class. Rows are independent, so classes can be added and taken out."""

    class_ids: Integers
    counts: Integers
    class_token: Moments
    descriptor: Moments
    expert: Moments
    """Under the expert of the class's own task."""
    training: Arrays = field(default_factory=dict)
    """More rows, which only training reads. A bundle has none."""
    small: Moments | None = None
    """Of the small pass's descriptor. Rows that are joined keep it only if all have it, of one width."""
    handedness: Moments | None = None
    """It is zero in rows that were stored without it."""

    @classmethod
    def of_class(
        cls,
        class_id: int,
        features: Features,
        directions: int,
        views: Floats | None = None,
        small_views: Floats | None = None,
    ) -> Statistics:
        """Summarise some photos of a class, as seen by its own expert alone. All learning goes through here.

        `views` are the descriptors of turned and scaled views of the photos, and `small_views` the small
        pass's. They shape the prototype and its spread, but not the class token's, on which confidence rests.
        """
        descriptors = features.descriptor if views is None else np.concatenate([features.descriptor, views])
        small, hands = None, features.handedness
        if features.small is not None:
            seen = np.concatenate(
                [end_to_end(features.small), *(() if small_views is None else [small_views])]
            )
            small = Moments.of_class(seen, directions // _FEWER_WHEN_SMALL)
        return cls(
            class_ids=np.array([class_id], np.int64),
            counts=np.array([len(features.experts)], np.int64),
            class_token=Moments.of_class(features.class_token, 0),
            descriptor=Moments.of_class(descriptors, directions),
            expert=Moments.of_class(features.experts[:, 0], directions),
            small=small,
            handedness=None if hands is None else Moments.of_class(hands, HANDEDNESS_DIRECTIONS),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Statistics:
        def moments(kind: str) -> Moments:
            return Moments(*(arrays[f"{kind}.{part}"] for part in Moments._fields))

        class_token, descriptor, expert = map(moments, _KINDS[:3])
        hands, small = (moments(kind) if f"{kind}.means" in arrays else None for kind in _KINDS[3:])
        training = {key.removeprefix(_TRAINING): arrays[key] for key in arrays if key.startswith(_TRAINING)}
        return cls(
            arrays["class_ids"], arrays["counts"], class_token, descriptor, expert, training, small, hands
        )

    @classmethod
    def join(cls, parts: Sequence[Statistics]) -> Statistics:
        if len({part.small and part.small.directions.shape[2] for part in parts}) > 1:
            parts = [replace(part, small=None) for part in parts]
        if hands := next((part.handedness for part in parts if part.handedness), None):
            parts = [replace(e, handedness=e.handedness or hands.zeros(len(e.counts))) for e in parts]
        return cls.from_arrays(join_arrays([part.to_arrays() for part in parts]))

    def rows(self, index: slice | Integers | Mask) -> Statistics:
        return self.from_arrays({key: array[index] for key, array in self.to_arrays().items()})

    def with_directions(self, count: int) -> Statistics:
        """Add each row's directions up into fewer, with random signs. Many rows keep their covariance."""
        if count >= self.descriptor.directions.shape[1]:
            return self
        seeds = self.descriptor.variances.astype(np.float32).view(np.uint32).astype(np.uint64) * 0x9E3779B1

        def mixed(moments: Moments, count: int) -> Moments:
            if not moments.directions.size:
                return moments
            places = np.arange(moments.directions.shape[1], dtype=np.uint64)
            signs = (seeds[:, None] >> places + np.uint64(16) & 1).astype(np.float32) * 2 - 1
            mixing = signs[:, None] * (places % count == np.arange(count)[:, None])
            return moments._replace(
                directions=(mixing @ moments.directions.astype(np.float32)).astype(np.float16)
            )

        small = self.small and mixed(self.small, max(1, count // _FEWER_WHEN_SMALL))
        return replace(
            self, descriptor=mixed(self.descriptor, count), expert=mixed(self.expert, count), small=small
        )

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {"class_ids": self.class_ids, "counts": self.counts}
        every = self.class_token, self.descriptor, self.expert, self.handedness, self.small
        for kind, moments in zip(_KINDS, every, strict=True):
            if moments:
                arrays.update({f"{kind}.{part}": array for part, array in moments._asdict().items()})
        return arrays | {_TRAINING + key: array for key, array in self.training.items()}


_KINDS = ("class_token", "wide", "expert", "handedness", "small.wide")
"""The kinds of feature, as stored."""
_TRAINING = "training."
_FEWER_WHEN_SMALL = 2
"""The small pass's rows have this many times fewer directions."""
