"""How a backbone wants its pictures."""

from dataclasses import dataclass

from mote_edge.runtime.system.types import Picture, Pixels


@dataclass(frozen=True)
class Preprocessing:
    """The graph applies `mean` and `std`; the host does the rest."""

    size: int
    crop_fraction: float
    """The share of the short side that the centre crop keeps."""
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(self, picture: Picture) -> Pixels:
        from mote_edge.runtime.media.resizing import resize_and_crop  # `info` runs without OpenCV

        return resize_and_crop(picture, self.size, self.crop_fraction)
