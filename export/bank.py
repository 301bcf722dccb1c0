"""All experts' adapters as one matrix with a row for each, so that its file is the rows end to end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mote_edge.models.backbone.adapters import SCALE, Adapters
from mote_edge.runtime.system.types import Floats


@dataclass(frozen=True)
class Bank:
    rows: Floats
    """[experts, values]: block after block, each as down, its bias, up and its bias. `SCALE` is in up."""
    shapes: tuple[tuple[int, int], ...]
    """Of those four parts."""

    @classmethod
    def of(cls, adapters: Adapters, dtype: Any) -> Bank:
        down, down_bias, up, up_bias = adapters
        parts = (down, down_bias[:, :, None], SCALE * up, SCALE * up_bias[:, :, None])
        rows = np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=2).reshape(
            len(down), -1
        )
        return cls(np.asarray(rows, dtype), tuple((part.shape[2], part.shape[3]) for part in parts))
