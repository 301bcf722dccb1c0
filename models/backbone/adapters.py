"""The adapters of one or more experts, stacked on a leading expert axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

SCALE = 0.1


class Adapters(NamedTuple):
    """`SCALE * up(relu(down(h)))` in every block."""

    down: Tensor
    """[E, L, D, R]"""
    down_bias: Tensor
    """[E, L, R]"""
    up: Tensor
    """[E, L, R, D]"""
    up_bias: Tensor
    """[E, L, D]"""

    @classmethod
    def untrained(cls, blocks: int, width: int, rank: int) -> Adapters:
        """One expert that changes nothing yet: `down` is Kaiming-uniform, and the rest is zero."""
        bound = width**-0.5
        return cls(
            down=torch.empty(1, blocks, width, rank).uniform_(-bound, bound),
            down_bias=torch.zeros(1, blocks, rank),
            up=torch.zeros(1, blocks, rank, width),
            up_bias=torch.zeros(1, blocks, width),
        )

    @classmethod
    def stack(cls, parts: Sequence[Adapters]) -> Adapters:
        return cls(*(torch.cat(tensors) for tensors in zip(*parts, strict=True)))

    @property
    def experts(self) -> int:
        return len(self.down)

    def expert(self, index: int) -> Adapters:
        return self.part(index, index + 1)

    def part(self, start: int, end: int | None = None) -> Adapters:
        return Adapters(*(tensor[start:end] for tensor in self))

    def universal(self) -> Adapters:
        """Merge the experts as TUNA does: each value is the largest of those that have their sum's sign."""
        return Adapters(*map(_largest_of_agreed_sign, self))

    def to(self, device: torch.device) -> Adapters:
        return Adapters(*(tensor.detach().to(device) for tensor in self))

    def apply(self, block: int, h: Tensor, dropout: float = 0.0) -> Tensor:
        """Give what each expert adds to its own rows of `h`, which is [E, rows, D]."""
        hidden = torch.relu(h @ self.down[:, block] + self.down_bias[:, block, None])
        hidden = functional.dropout(hidden, dropout, training=dropout > 0)
        return SCALE * (hidden @ self.up[:, block] + self.up_bias[:, block, None])


def _largest_of_agreed_sign(values: Tensor) -> Tensor:
    sign = values.sum(dim=0, keepdim=True).sign()
    return sign * (values * sign).amax(dim=0, keepdim=True)
