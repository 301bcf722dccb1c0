"""Finding, following and counting the things in one view."""

from __future__ import annotations

import base64
import logging
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.resizing import Whole, shrink
from mote_edge.runtime.heads.find.finding import NOTHING_TO_FIND, Finding
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.stream.tracking.following import Follower
from mote_edge.runtime.stream.tracking.items import Item, Line
from mote_edge.runtime.stream.tracking.tracker import FASTEST, PATIENCE_S
from mote_edge.runtime.system.blas import ONE_BLAS_THREAD
from mote_edge.runtime.system.types import Json

log = logging.getLogger(__name__)

_PICTURE_SIDE = 160
_REMINDER_S = 600.0


@dataclass(frozen=True)
class Counting:
    line: Line | None = None
    """In shares of the frame, or of its region."""
    pictures: bool = False
    """Whether an item's event holds its best picture."""
    way: str | None = None
    """Count only what crosses the line in this direction, and each thing once."""


class ItemCounter:
    """Counts one view's things. It outlives a lost source and a change of model, so none counts twice."""

    def __init__(self, counting: Counting, *, following: bool) -> None:
        """Without `following`, each frame is a scene of its own, all of whose things count."""
        self.counting, self._following = counting, following
        self._finding: Finding | None = None
        self._follower: Follower | None = None
        self._moved_at = -np.inf
        self._counted = 0
        self._crossed: deque[int] = deque(maxlen=1000)
        """The tracks that have been counted at a line with one direction."""
        self._warned_at = -np.inf
        self.objects = Objects()
        """In pixels of the whole frame."""

    def rests(self, frame: Frame, *, still: bool) -> bool:
        """Say whether a frame may be skipped: the picture is still, and all that had left is counted."""
        if not still:
            self._moved_at = frame.clock
        return frame.clock - self._moved_at > PATIENCE_S + 1

    def see(self, finding: Finding, frame: Frame) -> list[Item]:
        """Give the items that count now."""
        picture, before, self._finding = np.asarray(frame.region), self._finding, finding
        if finding.finder is None:
            if before is None or before.finder:
                log.warning("%s", NOTHING_TO_FIND)
            self.objects, self._follower = Objects(), None
            self._crossed.clear()
            return []
        if self._following and (frame.file is None or self.counting.line):
            if self._follower is None:
                self._follower = Follower(finding.finder, line=self.counting.line, pictures=True)
            elif finding is not before:
                self._follower.use(finding.finder)
            with ONE_BLAS_THREAD:
                objects, items = self._follower.see(picture, frame.clock)
        else:
            found = enumerate(finding.find(picture), self._counted + 1)
            objects, items = Objects(replace(each, track=number) for number, each in found), []
            for each in objects:
                self._counted += 1
                x0, y0, x1, y1 = map(round, each.box)
                name, part = (each.label, each.state, each.class_id), picture[y0 : y1 + 1, x0 : x1 + 1]
                shown = part if part.size else None
                items.append(Item(self._counted, *name, each.confidence, each.task, 0, None, shown, each.top))
        objects = Objects(sorted(objects, key=lambda each: each.track or 0))
        corner = np.tile(frame.roi[:2] if frame.roi else (0, 0), 2)
        self.objects = Objects(
            replace(e, box=tuple((corner + e.box).tolist())) for e in finding.chosen(objects)
        )
        return self._one_way(finding.chosen(items))

    def _one_way(self, items: list[Item]) -> list[Item]:
        if not (self.counting.way and self._follower):
            return items
        going = {e.id: e for e in items if e.direction == self.counting.way and e.id not in self._crossed}
        self._crossed.extend(going)
        return list(going.values())

    def too_slow(self, frame: Frame) -> str | None:
        """Say in words that frames come too seldom for the belt, if they do: once, and again now and then."""
        if not (self._follower and self._follower.too_slow) or frame.clock - self._warned_at < _REMINDER_S:
            return None
        self._warned_at = frame.clock
        return (
            f"things move more than {FASTEST:g} of their lengths between frames, or are hardly seen, so "
            "the counts may be wrong. Slow the belt, show more of it, or get more frames a second."
        )

    def finish(self) -> list[Item]:
        """Count what is still in view when a video ends."""
        left = self._finding.chosen(self._follower.finish()) if self._finding and self._follower else []
        return self._one_way(left)

    def fields(self, item: Item) -> Json:
        """Give the fields of an item's event."""
        fields = {name: getattr(item, name) for name in ("label", "state", "class_id", "confidence", "task")}
        fields |= {"track": item.id, "lasted": item.seconds, "direction": item.direction}
        if self.counting.pictures and item.picture is not None:
            jpeg = as_jpeg(shrink(item.picture, _PICTURE_SIDE).view(Whole))
            fields["picture"] = base64.b64encode(jpeg).decode()
        return fields
