"""A stream's record, as the stream and its outputs use it."""

from __future__ import annotations

import json
import secrets
import socket
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import islice

from mote_edge.runtime.heads.label.decider import Candidate
from mote_edge.runtime.stream.output import Output, SentPicture
from mote_edge.runtime.stream.record import database, tallies
from mote_edge.runtime.stream.record.entries import POSTED, Entry, Truth, new_id, number_in
from mote_edge.runtime.stream.record.pictures import read_picture
from mote_edge.runtime.stream.record.queries import Filter, Query
from mote_edge.runtime.stream.record.writer import RecordSettings, Writer
from mote_edge.runtime.stream.totals import Totals
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Picture

MOST_EVENTS = 1000
"""In one reply, and in memory."""
MOST_BYTES = 32 << 20
"""Of the pictures in memory."""
_LONGEST_NAME = 255
_PATIENCE_S = 60


class Record(Output):
    """The latest entries stay in memory too, so they can be read and answered while the disk fails.

    The methods that may wait for the disk say so. The others are for any thread.
    """

    def __init__(
        self,
        settings: RecordSettings | None = None,
        device: str | None = None,
        is_sure: Callable[[float, Sequence[Candidate]], bool] = lambda *_: False,
    ) -> None:
        """`is_sure` judges an answer as it is added, by its confidence and its best classes."""
        self._is_sure = is_sure
        self.settings = settings = settings or RecordSettings()
        self.writer = Writer(settings)
        found, self.name = self.writer.found, str(self.writer.file or "the record")
        self.sequence, self.kept = found.sequence, found.kept
        self.totals = Totals(
            found.shifts,
            found.last_shift,
            lambda shift: self.writer.put(partial(tallies.save_shift, shift=shift)),
        )
        self.takes_pictures = bool(settings.folder and settings.pictures)
        """An output that gives pictures out sets it too."""
        self._number, self._bytes = found.number, 0
        self._recent: OrderedDict[int, Entry] = OrderedDict()
        self._new: list[Entry] = []
        self._lock = threading.RLock()
        host = socket.gethostname()  # which devices from one image share
        self.device: str = device or self.kept.get("device") or f"{host}-{secrets.token_hex(2)}"
        """The device's lasting name."""
        if not (settings.folder or device):
            self.device = host
        self.keep("device", self.device)
        self.allow_pictures(True)

    def allow_pictures(self, allowed: bool) -> None:
        """A device that keeps no pictures of its examples writes none here either."""
        settings = self.settings
        self.writer.writes_pictures = settings.pictures and allowed
        quota = settings.quota / 1e6 * self.writer.writes_pictures
        self.keep("retention", settings.folder and {"days": settings.days, "picture_mb": quota})

    def add(
        self,
        happened: Event,
        picture: Picture | None = None,
        camera: str = "",
        top: Sequence[Candidate] = (),
        shift: int = 0,
        *,
        part: bool = False,
    ) -> Event:
        """Give the event with its `id` and `sequence`. `shift` is the one in which it was counted.

        The verdict of a `part` counts in the yield.
        """
        with self._lock:
            self.sequence += 1
            numbered = {**happened, "id": new_id(self._number + 1), "sequence": self.sequence}
            self._add(numbered, picture, camera or happened.get("source") or "", top, shift, part)
        return numbered

    def add_posted(self, sent: SentPicture, file: str | None) -> str:
        """Give its id. It takes no sequence number, since a gap in those tells of a lost event."""
        answer = {name: value for name, value in asdict(sent.prediction).items() if name != "top"}
        fields = {
            "event": POSTED,
            "time": sent.time,
            "source": sent.source,
            "file": file and file[:_LONGEST_NAME],
            "bundle": sent.bundle,
        }
        with self._lock:
            name = new_id(self._number + 1)
            fields |= answer | sent.findings() | {"id": name}
            part = bool(fields.get("inspection"))
            entry = self._add(fields, sent.picture, sent.source, sent.prediction.top, 0, part)
        entry.jpeg()  # here, so that no frame waits for a large one
        return name

    def _add(
        self,
        event: Event,
        picture: Picture | None,
        camera: str,
        top: Sequence[Candidate],
        shift: int,
        part: bool,
    ) -> Entry:
        self._number += 1
        offered = [(each.label, each.confidence) for each in top]
        entry = Entry(self._number, event, camera, offered, shift, picture if self.takes_pictures else None)
        entry.sure = self._is_sure(event.get("confidence", 0), top)
        entry.verdict = ("pass" if event["inspection"]["pass"] else "reject") if part else ""
        self._recent[entry.number] = entry
        self._new.append(entry)
        self.writer.put(entry)
        return entry

    def tidy(self) -> None:
        """Compress the new pictures, and have all written. The loop calls it once its answers are out."""
        with self._lock:
            new, self._new = self._new, []
        self._bytes += sum(len(entry.jpeg() or b"") for entry in new)
        with self._lock:
            while len(self._recent) > MOST_EVENTS + len(self._new) or self._bytes > MOST_BYTES:
                oldest = self._recent.popitem(last=False)[1]
                self._bytes -= len(oldest.jpeg() or b"")
                oldest.picture = None  # it may still wait for the disk
        if self.writer.lost and not self.writer.fault:
            self.writer.lost = False
            for name, value in self.kept.items():
                self.writer.put(partial(database.keep, name=name, value=value))
            self._save_totals()
        if self.writer.has_work:
            self.writer.wake()

    def keep(self, name: str, value: object) -> None:
        """Have a value in `kept`, in later runs too. It must suit JSON."""
        with self._lock:
            if self.kept.get(name) == value:
                return
            self.kept = {**self.kept, name: value}
            self.writer.put(partial(database.keep, name=name, value=value))

    def rename(self, names: Mapping[str, str], present: Sequence[str]) -> None:
        """Count former names under the present ones from now on. Only the loop may call it."""
        earlier = {old: names.get(new, new) for old, new in self.kept.get("names", {}).items()}
        taken = set(present)
        now = {old: new for old, new in {**earlier, **names}.items() if old not in taken}
        if now != self.kept.get("names", {}):
            self.keep("names", now)
            self.totals.rename(now)
            self._save_totals()

    def _save_totals(self) -> None:
        with self.totals.unchanged() as shifts:
            self.writer.put(partial(tallies.save_totals, shifts=shifts))

    def set_truth(self, entry: Entry, truth: Truth) -> None:
        entry.truth = truth
        self.writer.put(partial(tallies.save_truth, number=entry.number, truth=truth))
        self.writer.wake()

    def withdraw(self, chosen: Filter) -> int:
        """Take the feedback of a time, or of a till, off the record, and count it. It waits for the disk."""
        with self._lock:
            for entry in self._recent.values():
                if entry.truth.till and chosen.holds(entry.event["time"], entry.truth.till):
                    entry.truth = Truth()
        counts: list[int] = []
        self.writer.put(lambda connection: counts.append(Query(connection, chosen).withdraw_feedback()))
        self.writer.flush(_PATIENCE_S)
        return counts[-1] if counts else 0

    def recent(self, name: str) -> Entry | None:
        entry = self._recent.get(number_in(name) or 0)
        return entry if entry and entry.event["id"] == name else None

    def pictured(self, most: int) -> list[Event]:
        """Give this run's last events that have a picture, the newest first."""
        with self._lock:
            entries = (each for each in reversed(self._recent.values()) if each.picture is not None)
            return list(islice((each.event for each in entries if "sequence" in each.event), most))

    def entry(self, name: str) -> Entry | None:
        """Find one by its id. It may wait for the disk."""
        if (entry := self.recent(name)) or (number := number_in(name)) is None:
            return entry
        with self.writer.reading() as connection:
            row = connection.execute("SELECT * FROM entries WHERE number = ?", (number,)).fetchone()
        return entry if row and (entry := Entry.of_row(row)).event["id"] == name else None

    def jpeg(self, entry: Entry) -> bytes | None:
        """Give what an entry labelled. It may wait for the disk."""
        folder = self.settings.folder
        return entry.jpeg() or (read_picture(folder, entry.place) if folder and entry.place.size else None)

    def picture(self, name: str) -> bytes | None:
        """The same, by the entry's id."""
        return self.jpeg(entry) if (entry := self.entry(name)) else None

    def events(self, after: int = 0) -> list[Event]:
        """Give the next events after a sequence number or, after 0, the last. It may wait for the disk."""
        with self._lock:
            after = after or self.sequence - MOST_EVENTS
            events = [
                each.event for each in self._recent.values() if each.event.get("sequence", after) > after
            ]
            first = events[0]["sequence"] if events else self.sequence + 1
        if first > max(after, 0) + 1:
            query = "SELECT fields FROM entries WHERE sequence > ? AND sequence < ? ORDER BY sequence LIMIT ?"
            with self.writer.reading() as connection:
                events[:0] = (
                    json.loads(row[0]) for row in connection.execute(query, (after, first, MOST_EVENTS))
                )
        return events[:MOST_EVENTS]

    def poll(self) -> str | None:
        return self.writer.fault

    def close(self) -> None:
        self.writer.close()
