"""What is stored of a class so that it can be found. Devices, models and bundles keep it alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mote_edge.runtime.system.types import Arrays

RECIPE = 2
"""Raise it with any change to what `statistics.py` gives, or to the graphs that it reads.

Devices then learn again from their pictures. Models and bundles have none, and need a migration.
"""
_OWN = "statistics."


def find_space(backbone: str, recipe: int = RECIPE) -> Arrays:
    return {"settings": np.frombuffer(f"{backbone} {recipe}".encode(), np.uint8), "probes": np.zeros(1)}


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
        statistics = {name.removeprefix(_OWN): each for name, each in arrays.items() if name.startswith(_OWN)}
        if not statistics or not all(np.isfinite(each).all() for each in statistics.values()):
            raise ValueError("a class's statistics for finding are not numbers")
        tiles, recipe = (int(arrays[name].item()) for name in ("tiles", "recipe"))
        hashes = frozenset(arrays["hashes"].tolist())
        return cls(statistics, arrays["backbone"].tobytes().hex(), tiles, hashes, recipe)

    @classmethod
    def join(cls, parts: Sequence[ObjectArrays]) -> ObjectArrays:
        """Of one class and backbone. The order counts a little, so give them in one that is fixed."""
        from mote_edge.runtime.heads.find.statistics import add_statistics  # an export needs no OpenCV

        statistics = reduce(add_statistics, (each.statistics for each in parts))
        hashes = frozenset[int]().union(*(each.hashes for each in parts))
        return cls(statistics, parts[0].backbone, max(each.tiles for each in parts), hashes)
