"""Random views of a photo."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from mote_edge.runtime.data.resizing import resize
from mote_edge.runtime.system.types import Picture, Pixels

_TRIES = 10


@dataclass(frozen=True)
class Augmentation:
    """A crop of random size and place."""

    least_area: float = 1.0
    stretch: float = 1.0
    """The crop's greatest ratio of sides. At 1 it is a square, and areas are shares of the largest square."""
    mirror: bool = True
    """Half of the time."""
    turn: float = 0.0
    """The most degrees. A turned picture is also shrunk a little, so that some crops keep its corners."""

    def apply(self, picture: Picture, size: int, seed: int) -> Pixels:
        random = np.random.default_rng(seed)
        height, width = picture.shape[:2]
        if self.turn:
            turn = cv2.getRotationMatrix2D(
                (width / 2, height / 2), random.uniform(-self.turn, self.turn), 0.9
            )
            picture = cv2.warpAffine(picture, turn, (width, height), borderMode=cv2.BORDER_REPLICATE)
        tall, wide = self._sides(height, width, random)
        top, left = random.integers(height - tall + 1), random.integers(width - wide + 1)
        crop = picture[top : top + tall, left : left + wide]
        return resize(crop[:, ::-1] if self.mirror and random.random() < 0.5 else crop, size)

    def _sides(self, height: int, width: int, random: np.random.Generator) -> tuple[int, int]:
        if self.stretch == 1:
            side = max(1, round(min(height, width) * math.sqrt(random.uniform(self.least_area, 1))))
            return side, side
        for _ in range(_TRIES):
            area = height * width * random.uniform(self.least_area, 1)
            ratio = self.stretch ** random.uniform(-1, 1)
            tall, wide = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < tall <= height and 0 < wide <= width:
                return tall, wide
        return min(height, round(width * self.stretch)), min(width, round(height * self.stretch))
