"""One product's good parts, ready to check a picture against."""

from __future__ import annotations

from functools import cached_property

import cv2
import numpy as np

from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.heads.inspect.bank import Bank, score_of
from mote_edge.runtime.heads.inspect.inspection import WARM, Defect
from mote_edge.runtime.heads.inspect.summaries import ODDEST, Kept
from mote_edge.runtime.heads.inspect.surface import Surface, fitted
from mote_edge.runtime.heads.inspect.threshold import Threshold
from mote_edge.runtime.system.types import Floats, Picture

MOST_DEFECTS = 10


class Product:
    """It depends on no other product. Its photos are all whole pictures, or all things in boxes."""

    def __init__(self, kept: Kept) -> None:
        """`kept` has at least one good photo. Those read in fewer tiles than others are left out."""
        self.tiles = int(kept.photos["tiles"][~kept.photos["defect"]].max())
        kept = kept.only(kept.photos["tiles"] == self.tiles)
        self.good, self.defects = kept.only(~kept.photos["defect"]), kept.only(kept.photos["defect"])

    @cached_property
    def bank(self) -> Bank:
        return self.good.bank()

    @cached_property
    def threshold(self) -> Threshold:
        bank, photos = self.bank, self.good.by_photo()
        oddest = (
            e if alone else e[:ODDEST] for e, alone in zip(photos, self.good.photos["alone"], strict=True)
        )
        good = [score_of(bank.distances(each, np.inf, at)) for at, each in enumerate(oddest)]
        defects = [score_of(bank.distances(each, np.inf)) for each in self.defects.by_photo()]
        return Threshold(
            np.array(good[: len(good) * (len(good) > 1)]), np.array(defects), self.good.sensitivity[1]
        )

    def distances(self, surface: Surface, picture: Picture) -> Floats:
        """Give a grid over the picture. Those far below the threshold may be too high."""
        # The good photos were kept as JPEGs. Beside those, a camera's own noise would look like a defect.
        jpeg = np.frombuffer(as_jpeg(fitted(picture, self.tiles)), np.uint8)
        grid = surface.tokens(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8))
        distances = self.bank.distances(grid.reshape(-1, grid.shape[-1]), WARM * self.threshold.value)
        return distances.reshape(grid.shape[:2])


def defects_in(distances: Floats, threshold: float, size: tuple[int, int]) -> tuple[Defect, ...]:
    """Box the worse half of each patch that is above the threshold, in a picture of some width and height."""
    count, patches = cv2.connectedComponents((distances > threshold).astype(np.uint8))
    scale, found = np.tile(np.divide(size, distances.shape[::-1]), 2), []
    for own in (np.where(patches == number, distances, 0) for number in range(1, count)):
        rows, columns = np.nonzero(own >= (own.max() + threshold) / 2)
        box = scale * (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
        found.append(Defect(tuple(box.tolist()), round(float(own.max()), 4)))
    return tuple(sorted(found, key=lambda each: -each.score)[:MOST_DEFECTS])
