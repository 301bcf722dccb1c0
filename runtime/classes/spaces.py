"""Telling whether two bundles or models give the same features, so that their statistics can be mixed."""

import zlib
from collections.abc import Mapping

import numpy as np

from mote_edge.runtime.system.types import Arrays

_ROUNDING = 1e-3


class Space:
    """Says which features a head's arrays are of. Those of another space cannot be compared with them."""

    def __init__(self, head: str, arrays: Arrays, known: Mapping[str, Arrays] | None = None) -> None:
        """`arrays` has `settings`, which must be equal, and the `probes`' features, which must be close.

        It takes the key of a `known` space that is the same.
        """
        self.head, self.arrays = head, arrays
        same = (key for key, other in (known or {}).items() if self.is_like(other))
        content = arrays["settings"].tobytes() + arrays["probes"].tobytes()
        self.key = next(same, f"{head} {zlib.crc32(content):08x}")

    def is_like(self, other: Arrays) -> bool:
        ours = self.arrays
        return (
            np.array_equal(ours["settings"], other["settings"])
            and ours["probes"].shape == other["probes"].shape
            and bool(np.linalg.norm(ours["probes"] - other["probes"]) < _ROUNDING)
        )
