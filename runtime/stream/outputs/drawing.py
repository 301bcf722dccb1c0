"""Pictures for people: a frame with its region, and its answer."""

import cv2

from mote_edge.runtime.stream.outputs.console import describe
from mote_edge.runtime.stream.outputs.output import Labelled
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.system.types import Picture

_GREEN, _WHITE = (80, 220, 80), (255, 255, 255)


def preview(frame: Frame, longest_side: int | None = None) -> Picture:
    """Copy a frame, no larger than `longest_side`, and outline its region."""
    height, width = frame.picture.shape[:2]
    scale = min(1, longest_side / max(height, width)) if longest_side else 1
    size = max(1, round(width * scale)), max(1, round(height * scale))
    picture = cv2.resize(frame.picture, size, interpolation=cv2.INTER_AREA)
    if frame.roi:
        left, top, right, bottom = (round(edge * scale) for edge in frame.roi)
        cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), _GREEN, max(2, size[0] // 400))
    return picture


def annotated(labelled: Labelled, longest_side: int | None = None) -> Picture:
    picture = preview(labelled.frame, longest_side)
    scale = max(1, picture.shape[1] / 640)
    picture[: round(36 * scale)] //= 4
    text, corner = describe(labelled.prediction), (round(10 * scale), round(25 * scale))
    cv2.putText(
        picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.65 * scale, _WHITE, round(scale), cv2.LINE_AA
    )
    return picture
