"""Inspecting the parts in one view, and telling when there is a new one."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.data.boxes import cut_out
from mote_edge.runtime.heads.find.found import Found, Objects
from mote_edge.runtime.heads.inspect.inspection import Inspection
from mote_edge.runtime.heads.inspect.inspector import Inspector
from mote_edge.runtime.heads.inspect.surface import with_margin
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.stream.tracking.items import Item
from mote_edge.runtime.stream.tracking.motion import at_edge
from mote_edge.runtime.system.types import Picture

_AGAIN_S = 1.0
"""A thing that stays in view is checked again after so long, as another may have taken its place."""
_REMEMBERED = 64
"""Things that are out of view, and may still be counted."""


def view_box(frame: Frame) -> tuple[float, float, float, float]:
    return frame.roi or (0, 0, frame.picture.shape[1], frame.picture.shape[0])


class SteadyVerdict:
    """With no trigger and no boxes, a part is a product and a verdict that hold for some seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._since = seconds, 0.0
        self._last: object = None
        self._steady: object = None

    def is_new_part(self, inspection: Inspection, frame: Frame) -> bool:
        """Take a frame's verdict. In a folder of photos, each one is a part."""
        if (verdict := (inspection.label, inspection.reason)) != self._last:
            self._last, self._since = verdict, frame.clock
        if new := bool(frame.file) or (
            verdict != self._steady and frame.clock - self._since >= self._seconds
        ):
            self._steady = verdict
        return new and inspection.reason != "empty"


class _Checked(NamedTuple):
    inspection: Inspection
    picture: Picture
    clock: float
    by: tuple[Inspector, str | None]
    """With the product that was expected."""


class ThingChecker:
    """A thing is checked once it is wholly in view. Its verdict then goes along with it."""

    def __init__(self) -> None:
        self._checked: dict[int | None, _Checked] = {}

    def see(
        self, inspector: Inspector, frame: Frame, objects: Objects, expected: str | None, *, asked: bool
    ) -> Objects:
        """`objects` are in pixels of the whole frame. A trigger has `asked`, and gets no earlier verdict."""
        (left, top, right, bottom), spare, things = view_box(frame), 1, []
        for each in sorted(
            objects, key=lambda e: self._checked[e.track].clock if e.track in self._checked else 0
        ):
            old, box = self._checked.pop(each.track, None), with_margin(each.box, frame.picture)
            if old and (asked or old.by != (inspector, expected)):
                old = None
            shares = np.subtract(each.box, (left, top) * 2) / ((right - left, bottom - top) * 2)
            stale = bool(old and spare and frame.clock - old.clock > _AGAIN_S)
            if (frame.file or not at_edge(shares)) and (
                stale or not old or old.inspection.label != each.label
            ):
                picture, spare = cut_out(frame.picture, box).copy(), spare - stale
                old = _Checked(
                    inspector.check(picture, each, expected), picture, frame.clock, (inspector, expected)
                )
            inspection = Inspection(each.label, "not_checked", each.box)
            if old:
                old = self._checked[each.track] = old._replace(inspection=old.inspection.at(box))
                inspection = old.inspection if old.inspection.label == each.label else inspection
            things.append(replace(each, inspection=inspection))
        for track in list(self._checked)[: -_REMEMBERED - len(things)]:
            del self._checked[track]
        return Objects(sorted(things, key=lambda each: each.track or 0))

    def of(self, item: Item, frame: Frame) -> tuple[Inspection, Picture | None]:
        """Give a counted thing's verdict, with the picture that it rests on."""
        if not (old := self._checked.get(item.id)):
            return Inspection(item.label, "not_checked", view_box(frame)), item.picture
        (inspector, expected), inspection = old.by, old.inspection
        if inspection.label != item.label:
            named = Found(
                inspection.box, item.label, item.state, item.class_id, item.confidence, top=item.top
            )
            inspection = inspector.check(old.picture, named, expected).at(inspection.box)
        return inspection, old.picture
