"""The part of a frame that is classified."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from mote_edge.runtime.system.errors import MoteError

if TYPE_CHECKING:
    from mote_edge.runtime.system.types import Picture


class Box(NamedTuple):
    """In pixels. The right and bottom edges lie just outside it."""

    left: int
    top: int
    right: int
    bottom: int

    def cut(self, picture: Picture) -> Picture:
        return picture[self.top : self.bottom, self.left : self.right]


@dataclass(frozen=True)
class Roi:
    """A region of interest: in pixels, or in shares of the frame if no number is over 1."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def parse(cls, text: str) -> Roi:
        try:
            x, y, width, height = numbers = [float(part) for part in text.split(",")]
        except ValueError:
            numbers = []
        if numbers and all(number >= 0 for number in numbers) and width and height:
            shares = max(x + width, y + height) <= 1 + 1e-9
            if shares or (max(numbers) > 1 and all(number.is_integer() for number in numbers)):
                return cls(x, y, width, height)
        raise MoteError(
            f'"{text}" is not X,Y,WIDTH,HEIGHT in pixels (320,0,640,720), '
            "or in shares that stay inside the frame (0.25,0,0.5,1)"
        )

    def box(self, picture: Picture) -> Box:
        """Place the region on a frame. Raises `MoteError` if it does not fit."""
        height, width = picture.shape[:2]
        across, down = (width, height) if max(self.x, self.y, self.width, self.height) <= 1 else (1, 1)
        left, right = round(self.x * across), round((self.x + self.width) * across)
        top, bottom = round(self.y * down), round((self.y + self.height) * down)
        if not (left < right <= width and top < bottom <= height):
            raise MoteError(
                f"--roi {self.x:g},{self.y:g},{self.width:g},{self.height:g} does not fit "
                f"a frame of {width}x{height}. Give X,Y,WIDTH,HEIGHT inside it."
            )
        return Box(left, top, right, bottom)
