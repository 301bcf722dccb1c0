"""What is stored of a class so that it can be found. Devices, models and bundles keep it alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mote_edge.runtime.system.types import Arrays

RECIPE = 3
"""Raise it with any change to what `statistics.py` gives, or to the graphs that it reads.

Devices then learn again from their pictures. Models and bundles have none, and need a migration:
see `package/migrations/object_statistics.py`.
"""
SAMPLES = "samples"
"""Among the statistics of a correction, or of other things: [views, width] descriptors, unpooled."""
_OWN = "statistics."


def find_space(backbone: str, recipe: int = RECIPE) -> Arrays:
    return {"settings": np.frombuffer(f"{backbone} {recipe}".encode(), np.uint8), "probes": np.zeros(1)}


def statistics_in(summary: Arrays) -> Arrays:
    return {name.removeprefix(_OWN): each for name, each in summary.items() if name.startswith(_OWN)}


@dataclass(frozen=True, eq=False)
class ObjectArrays:
    statistics: Arrays
    backbone: str
    """Its SHA-256. The size, the precision and the adapters play no part."""
    tiles: int
    hashes: frozenset[int]
    """Of the pictures learned, so that none counts twice. They stay out of bundles."""
    recipe: int = RECIPE

    def fits(self, backbone: str) -> bool:
        return (self.backbone, self.recipe) == (backbone, RECIPE)

    def to_arrays(self) -> Arrays:
        return {
            "backbone": np.frombuffer(bytes.fromhex(self.backbone), np.uint8),
            "recipe": np.array([self.recipe]),
            "tiles": np.array([self.tiles]),
            "hashes": np.array(sorted(self.hashes), np.uint64),
            **{_OWN + name: self.statistics[name] for name in sorted(self.statistics)},
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> ObjectArrays:
        """Raises `KeyError`, `TypeError` or `ValueError` for others than `to_arrays` gives."""
        statistics = statistics_in(arrays)
        if not statistics or not all(np.isfinite(each).all() for each in statistics.values()):
            raise ValueError("a class's statistics for finding are not numbers")
        tiles, recipe = (int(arrays[name].item()) for name in ("tiles", "recipe"))
        hashes = frozenset(arrays["hashes"].tolist())
        return cls(statistics, arrays["backbone"].tobytes().hex(), tiles, hashes, recipe)

    @classmethod
    def join(cls, parts: Sequence[ObjectArrays]) -> ObjectArrays:
        """Pool one class's, less their samples. The order counts a little, so give them in a fixed one."""
        from mote_edge.runtime.heads.find.statistics import add_statistics  # an export needs no OpenCV

        statistics = reduce(add_statistics, (each.statistics for each in parts))
        statistics = {name: each for name, each in statistics.items() if name != SAMPLES}
        hashes = frozenset[int]().union(*(each.hashes for each in parts))
        return cls(statistics, parts[0].backbone, max(each.tiles for each in parts), hashes)
