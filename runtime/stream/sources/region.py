"""The part of a frame that is classified."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from mote_edge.runtime.system.errors import MoteError

if TYPE_CHECKING:
    from mote_edge.runtime.system.types import Picture


def view_name(text: str, kind: str) -> str:
    """Check the name of a region or a source, which has to fit in a topic."""
    if not re.fullmatch(r"\w[\w -]{0,39}", name := text.strip()):
        raise MoteError(f'"{name}" cannot name a {kind}. Use up to 40 letters, digits, spaces, - and _')
    return name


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
    name: str | None = None

    @classmethod
    def parse(cls, text: str) -> Roi:
        named, equals, text = text.rpartition("=")
        name = view_name(named, "region") if equals else None
        try:
            x, y, width, height = numbers = [float(part) for part in text.split(",")]
        except ValueError:
            numbers = []
        if numbers and all(number >= 0 for number in numbers) and width and height:
            shares = max(x + width, y + height) <= 1 + 1e-9
            if shares or (max(numbers) > 1 and all(number.is_integer() for number in numbers)):
                return cls(x, y, width, height, name)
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


@dataclass(frozen=True)
class Regions:
    """A source's named regions, each labelled on its own."""

    each: tuple[Roi, ...]

    def box(self, picture: Picture) -> Box:
        """Give the box around them all. Raises `MoteError` if one does not fit."""
        lefts, tops, rights, bottoms = zip(*(roi.box(picture) for roi in self.each), strict=True)
        return Box(min(lefts), min(tops), max(rights), max(bottoms))
