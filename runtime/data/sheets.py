"""Drawing boxes on pictures, and many small pictures on one sheet."""

from collections.abc import Sequence

import cv2
import numpy as np

from mote_edge.runtime.system.types import Floats, Picture

GREEN, ORANGE, RED = (80, 220, 80), (0, 165, 255), (60, 60, 240)
_CELL = 192


def draw_box(picture: Picture, box: Floats, text: str, colour: tuple[int, int, int] = GREEN) -> None:
    """Outline a box, with some words at its top."""
    x0, y0, x1, y1 = np.rint(box).astype(int).tolist()
    scale, font = max(0.4, picture.shape[1] / 1800), cv2.FONT_HERSHEY_SIMPLEX
    cv2.rectangle(picture, (x0, y0), (x1 - 1, y1 - 1), colour, max(2, picture.shape[1] // 500))
    (width, height), below = cv2.getTextSize(text, font, scale, 1)
    x, y = max(0, min(x0, picture.shape[1] - width - 4)), max(y0, height + below + 2)
    cv2.rectangle(picture, (x, y - height - below - 2), (x + width + 4, y), colour, cv2.FILLED)
    cv2.putText(picture, text, (x + 2, y - below), font, scale, (0, 0, 0), 1, cv2.LINE_AA)


def fitted(picture: Picture, side: int) -> tuple[Picture, float]:
    """Copy a picture with a long side of `side`, and give the scale."""
    scale = side / max(picture.shape[:2])
    size = [max(1, round(each * scale)) for each in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA), scale


def thumbnail(picture: Picture, box: Floats, text: str) -> Picture:
    small, scale = fitted(picture, _CELL - 4)
    draw_box(small, box * scale, text)
    return small


def contact_sheet(thumbnails: Sequence[Picture], columns: int) -> Picture:
    columns, height = min(columns, len(thumbnails)), max(len(each) for each in thumbnails) + 4
    sheet = np.full((-(-len(thumbnails) // columns) * height, columns * _CELL, 3), 255, np.uint8)
    for place, each in enumerate(thumbnails):
        row, column = divmod(place, columns)
        sheet[row * height + 2 :, column * _CELL + 2 :][: each.shape[0], : each.shape[1]] = each
    return sheet
