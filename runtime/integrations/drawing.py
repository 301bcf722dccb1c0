"""Pictures for people: a frame with its region, and its answer."""

import cv2
import numpy as np

from mote_edge.runtime.data.sheets import GREEN, ORANGE, RED, draw_box
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.heads.inspect.heat import draw_inspection
from mote_edge.runtime.integrations.console import describe, describe_answer
from mote_edge.runtime.stream.output import Labelled
from mote_edge.runtime.stream.sources.region import Box
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.system.types import Picture

_GREEN, _WHITE = (80, 220, 80), (255, 255, 255)


def annotated(labelled: Labelled, longest_side: int | None = None) -> Picture:
    """Copy a frame, no larger than `longest_side`, and draw its regions, answers and boxes."""
    picture = scaled(labelled.frame, longest_side)
    for answer in labelled.regions or (labelled,):
        for part in (answer,) if answer.objects is None else answer.objects:
            if part.inspection is not None:
                draw_inspection(picture, part.inspection, picture.shape[1] / labelled.frame.picture.shape[1])
    if not labelled.regions:
        if labelled.frame.roi:
            _outline(picture, labelled.frame, labelled.frame.roi)
        _caption(picture, describe_answer(labelled), max(1, picture.shape[1] / 640))
        _draw_objects(picture, labelled, labelled.frame.roi, labelled.objects)
    for region in labelled.regions:
        inside = _outline(picture, labelled.frame, region.box).cut(picture)
        if inside.size:
            _caption(inside, f"{region.name}: {describe_answer(region)}", max(0.7, picture.shape[1] / 1280))
        _draw_objects(picture, labelled, region.box, region.objects)
    return picture


def _draw_objects(picture: Picture, labelled: Labelled, view: Box | None, objects: Objects | None) -> None:
    height, width = labelled.frame.picture.shape[:2]
    scale, (left, top, right, bottom) = picture.shape[1] / width, view or (0, 0, width, height)
    if labelled.line:
        ends = (np.reshape(labelled.line, (2, 2)) * (right - left, bottom - top) + (left, top)) * scale
        start, end = np.rint(ends).astype(int).tolist()
        cv2.line(picture, start, end, _WHITE, max(2, picture.shape[1] // 400))
    for each in objects or ():
        text = f"#{each.track} {describe(each)}"
        rejected = each.inspection is not None and each.inspection.reason not in (None, "not_checked")
        colour = RED if rejected else GREEN if each.label else ORANGE
        draw_box(picture, np.multiply(each.box, scale), text, colour)


def scaled(frame: Frame, longest_side: int | None) -> Picture:
    height, width = frame.picture.shape[:2]
    scale = min(1, longest_side / max(height, width)) if longest_side else 1
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(frame.picture, size, interpolation=cv2.INTER_AREA)


def _outline(picture: Picture, frame: Frame, box: Box) -> Box:
    """Draw a frame's box on its smaller copy, and give where it went."""
    scale = picture.shape[1] / frame.picture.shape[1]
    left, top, right, bottom = moved = Box(*(round(edge * scale) for edge in box))
    cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), _GREEN, max(2, picture.shape[1] // 400))
    return moved


def _caption(picture: Picture, text: str, scale: float) -> None:
    picture[: round(36 * scale)] //= 4
    corner = round(10 * scale), round(25 * scale)
    cv2.putText(
        picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.65 * scale, _WHITE, round(scale), cv2.LINE_AA
    )
