"""Preprocessing as data, which travels with the weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preprocessing:
    """How a backbone wants its pictures. The graph applies `mean` and `std`; the host does the rest."""

    size: int
    crop_fraction: float
    """The share of the short side that the centre crop keeps."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
