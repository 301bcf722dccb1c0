"""The pictures on which a graph is compared with its model. They are drawn, as a bundle holds no photos."""

import cv2
import numpy as np

from mote_edge.runtime.system.types import Pixels


def probe_pixels(size: int) -> Pixels:
    """Draw two unlike scenes of shaded discs, with grain: [2, size, size, 3]."""
    random = np.random.RandomState(0)  # its stream is frozen, so the probes' file never changes
    pictures = np.empty((2, size, size, 3), np.uint8)
    shade = np.linspace(0.6, 1, size)[:, None, None]
    for picture, discs in zip(pictures, (3, 24), strict=True):
        picture[:] = random.randint(256, size=3)
        for _ in range(discs):
            x, y, radius = (size * random.uniform((0.1, 0.1, 0.3), (0.9, 0.9, 0.6))).tolist()
            cv2.circle(
                picture,
                (round(x), round(y)),
                round(radius / discs**0.5),
                random.randint(256, size=3).tolist(),
                -1,
            )
        picture[:] = np.clip(picture * shade + random.normal(0, 4, picture.shape), 0, 255)
    return pictures
