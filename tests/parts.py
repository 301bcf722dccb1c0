"""Parts to inspect: coloured plates, sound or with a stain."""

import cv2
import numpy as np

from tests.miniatures import COLOURS, write_photo
from tests.servers import eventually

STAIN = 84, 40
"""Its centre's x and y."""
_RADIUS = 9


def plate(colour, seed=0, stain=None):
    """They differ in a soft pattern of light, so that none repeats another."""
    random = np.random.default_rng([seed, *COLOURS[colour]])
    light = cv2.resize(random.normal(0, 10, (6, 6)), (128, 112), interpolation=cv2.INTER_CUBIC)[..., None]
    picture = (np.multiply(COLOURS[colour], 0.6) + 50 + light).clip(0, 255).astype(np.uint8)
    if stain:
        for radius, shade in ((_RADIUS, (0, 0, 0)), (6, (0, 255, 0)), (3, (255, 255, 255))):
            cv2.circle(picture, stain, radius, shade, -1)
    return picture


def plates(colour, number=8, seed=0):
    return [plate(colour, seed + index) for index in range(number)]


def write_plates(folder, colour, number=8, seed=0, stain=None):
    return [write_photo(folder / f"{at}.png", plate(colour, seed + at, stain)) for at in range(number)]


def present(stream, camera, picture):
    """Show a picture, and wait until the stream's frame is more like it than like the one before."""
    before, camera.show = camera.show(0), lambda _: picture

    def arrived():
        frame = next(iter(stream.shared.boards.values())).frame
        return frame and cv2.norm(picture, frame.picture) <= cv2.norm(before, frame.picture)

    eventually(arrived)


def holds(box, stain=STAIN):
    """Say whether a box has some of a stain."""
    return np.hypot(*(np.clip(stain, box[:2], box[2:]) - stain)) < _RADIUS
