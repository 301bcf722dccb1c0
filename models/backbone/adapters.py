"""The adapters of one or more experts, stacked on a leading expert axis.

Axis letters, here and in `network`: B images, L blocks, N tokens, D width, H heads, E experts, R rank.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from mote_edge.runtime.system.types import Floats

SCALE = 0.1

Placement = Literal["parallel", "sequential"]
"""Whether the adapter reads what enters the block's MLP, or what leaves the block."""


class Adapters(NamedTuple):
    """`SCALE * up(relu(down(h)))` in each block."""

    down: Floats
    """[E, L, D, R]"""
    down_bias: Floats
    """[E, L, R]"""
    up: Floats
    """[E, L, R, D]"""
    up_bias: Floats
    """[E, L, D]"""

    @classmethod
    def stack(cls, parts: Sequence[Adapters]) -> Adapters:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def experts(self) -> int:
        return len(self.down)

    def part(self, index: slice | list[int]) -> Adapters:
        return Adapters(*(array[index] for array in self))

    def universal(self) -> Adapters:
        """Merge the experts as TUNA does: each value is the largest of those that have their sum's sign."""
        return Adapters(*map(_largest_of_agreed_sign, self))


def _largest_of_agreed_sign(values: Floats) -> Floats:
    sign = np.sign(values.sum(axis=0, keepdims=True))
    merged: Floats = sign * (values * sign).max(axis=0, keepdims=True)
    return merged
