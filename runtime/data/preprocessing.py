"""How a backbone wants its pictures."""

from dataclasses import dataclass
from typing import Literal

from mote_edge.runtime.system.types import Picture, Pixels

Framing = Literal["centre", "square", "whole"]
"""What the backbone sees of a picture: its centre crop, its largest central square, or all of it squashed."""


@dataclass(frozen=True)
class Preprocessing:
    """The graph applies `mean` and `std`; the host does the rest."""

    size: int
    crop_fraction: float
    """The share of the short side that the centre crop keeps."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    framing: Framing = "centre"

    @property
    def kept_fraction(self) -> float:
        """The share of the short side that the backbone sees."""
        return self.crop_fraction if self.framing == "centre" else 1.0

    def __call__(self, picture: Picture, *, quick: bool = False) -> Pixels:
        from mote_edge.runtime.data.resizing import Whole, resize_and_crop  # `info` runs without OpenCV

        framed = picture.view(Whole) if self.framing == "whole" else picture
        return resize_and_crop(framed, self.size, self.kept_fraction, quick=quick)
