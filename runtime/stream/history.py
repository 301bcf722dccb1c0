"""Numbering events, and keeping the last ones with their pictures."""

import threading
import uuid
from collections import OrderedDict
from dataclasses import dataclass
from itertools import islice

from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Picture

MOST_EVENTS = 1000
MOST_BYTES = 32 << 20
_SHORT_SIDE = 448


@dataclass
class _Kept:
    event: Event
    picture: Picture | bytes | None


class History:
    """Only the stream's thread changes it. Any thread may read it."""

    def __init__(self) -> None:
        self.sequence = 0
        """The last event's number."""
        self.keeps_pictures = False
        """Set by an output that gives them out."""
        self._kept: OrderedDict[str, _Kept] = OrderedDict()
        self._raw: list[_Kept] = []
        self._bytes = 0
        self._lock = threading.Lock()

    def add(self, happened: Event, picture: Picture | None = None) -> Event:
        """Give the event with its `id` and `sequence`."""
        self.sequence += 1
        numbered = {**happened, "id": str(uuid.uuid4()), "sequence": self.sequence}
        kept = _Kept(numbered, picture if self.keeps_pictures else None)
        with self._lock:
            self._kept[numbered["id"]] = kept
        self._raw.append(kept)
        return numbered

    def tidy(self) -> None:
        """Compress the new pictures, and forget the oldest events. Apart, so that no answer waits for it."""
        packed: dict[int, bytes] = {}  # events of one frame share a picture
        pictures = [kept.picture for kept in self._raw]
        for kept, picture in zip(self._raw, pictures, strict=True):
            if picture is not None:
                kept.picture = packed[id(picture)] = packed.get(id(picture)) or small_jpeg(picture)
                self._bytes += len(kept.picture)
        self._raw.clear()
        with self._lock:
            while len(self._kept) > MOST_EVENTS or self._bytes > MOST_BYTES:
                picture = self._kept.popitem(last=False)[1].picture
                self._bytes -= 0 if picture is None else len(picture)

    def after(self, sequence: int) -> list[Event]:
        with self._lock:
            return [kept.event for kept in self._kept.values() if kept.event["sequence"] > sequence]

    def pictured(self, most: int) -> list[Event]:
        """The last events that have a picture, the newest first."""
        with self._lock:
            kept = (each.event for each in reversed(self._kept.values()) if each.picture is not None)
            return list(islice(kept, most))

    def event(self, name: str) -> Event | None:
        kept = self._kept.get(name)
        return kept.event if kept else None

    def picture(self, name: str) -> bytes | None:
        """What was labelled, as a JPEG that reads back as a region if it was one."""
        picture = kept.picture if (kept := self._kept.get(name)) else None
        return None if picture is None else small_jpeg(picture)


def small_jpeg(picture: Picture | bytes) -> bytes:
    if isinstance(picture, bytes):
        return picture
    return as_jpeg(shrink(picture, _SHORT_SIDE).view(type(picture)))
