"""How a backbone wants its pictures."""

from dataclasses import dataclass
from typing import Literal

from mote_edge.runtime.system.types import Picture, Pixels

Framing = Literal["centre", "whole"]
"""Whether the backbone sees a picture's central square, or all of it squashed to a square."""


@dataclass(frozen=True)
class Preprocessing:
    """The graph applies `mean` and `std`; the host does the rest."""

    size: int
    crop_fraction: float
    """The share of the short side that the centre crop keeps."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    framing: Framing = "centre"

    def __call__(self, picture: Picture, *, quick: bool = False) -> Pixels:
        from mote_edge.runtime.data.resizing import Whole, resize_and_crop  # `info` runs without OpenCV

        framed = picture.view(Whole) if self.framing == "whole" else picture
        return resize_and_crop(framed, self.size, self.crop_fraction, quick=quick)
