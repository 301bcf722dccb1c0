"""Writing the record on a thread of its own, so that a slow or full disk holds up no frame."""

from __future__ import annotations

import errno
import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from mote_edge.runtime.stream.record import database, tallies
from mote_edge.runtime.stream.record.entries import Entry
from mote_edge.runtime.stream.record.migration import OLD_FILE, migrate_state
from mote_edge.runtime.stream.record.pictures import PictureFiles
from mote_edge.runtime.stream.totals import Shift
from mote_edge.runtime.system.errors import DamagedError
from mote_edge.runtime.system.files import locked

log = logging.getLogger(__name__)

MOST_UNSENT = 100_000
MOST_WAITING = 20_000
"""Writes that wait for a failing disk. Later ones are lost, but for their part in the totals."""
MOST_ENTRIES, MOST_IN_MEMORY = 2_000_000, 10_000
COUNTS_DAYS = 400
"""The tallies and the shifts are kept at least this long."""
_PAUSE_S, _WEBHOOK_PAUSE_S = 0.5, 0.1
"""The least time between two writes. A kill loses what has come since the last."""
_RETRY_S, _CLOSING_S = 2.0, 5.0
FLUSH_S = 2.0
"""A reader waits so long for the newest entries to reach the disk."""
_EXPIRY_S, _DAY_S = 600, 86_400
_TALLY_EVERY, _AT_ONCE = 256, 2000

Write = Entry | Callable[[sqlite3.Connection], object]


@dataclass(frozen=True)
class RecordSettings:
    folder: Path | None = None
    """None keeps the record in memory."""
    days: float = 30
    quota: int = 500 * 10**6
    """Bytes of pictures."""
    pictures: bool = True
    webhook: bool = False
    """Its events must outlive a power cut too, so each write waits for the disk."""


@dataclass(frozen=True)
class Found:
    """What an earlier run has left."""

    number: int
    sequence: int
    shifts: list[Shift]
    last_shift: int
    kept: dict[str, Any]


class Outbox:
    """The events that the webhook has not delivered yet, each as its sequence number and its JSON."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        """Guards `unsent`."""
        self.unsent: deque[tuple[int, str]] = deque(maxlen=MOST_UNSENT)
        self.saved = 0
        """The sequence number of the last that is on the disk."""

    def save(self, connection: sqlite3.Connection) -> int:
        """Give what `saved` becomes once this is committed."""
        with self.changed:
            new = list(takewhile(lambda each: each[0] > self.saved, reversed(self.unsent)))
            first = self.unsent[0][0] if self.unsent else self.saved + 1
        connection.execute("DELETE FROM unsent WHERE sequence < ?", (first,))
        connection.executemany("REPLACE INTO unsent VALUES (?, ?)", new)
        return new[0][0] if new else self.saved


class Writer:
    """Raises `BlockingIOError` if another stream has the folder."""

    def __init__(self, settings: RecordSettings) -> None:
        self.settings, self.file = settings, settings.folder and settings.folder / database.FILE
        self.outbox = Outbox()
        self.writes_pictures = settings.pictures
        self.fault: str | None = None
        self.lost = False
        """Set when something was never written. Whoever has the true totals writes them, and clears it."""
        self.writes = 0
        """How many have been committed."""
        self._pictures = settings.folder and PictureFiles(settings.folder, settings.quota)
        self._waiting: deque[Write] = deque()
        self._dirty, self._hurry, self._closed = threading.Event(), threading.Event(), threading.Event()
        self._written, self._using = threading.Condition(), threading.RLock()
        self._expires_at = 0.0
        with ExitStack() as stack:
            if folder := settings.folder:
                folder.mkdir(0o700, parents=True, exist_ok=True)
                (lock := folder / "record.lock").touch(0o600)
                stack.enter_context(locked(lock, wait=False))
            try:
                self.found = self._open()
            except DamagedError as error:
                self.found = self._start_anew(error)
            self._lock = stack.pop_all()
        # The thread's own state would not do: Ctrl-C can come after it starts, and before it says so.
        self._started, self._ended = False, threading.Event()

    def put(self, write: Write) -> None:
        """From any thread. It is written soon after the next `wake`."""
        if len(self._waiting) < MOST_WAITING:
            self._waiting.append(write)
        else:
            self.lost = True

    @property
    def has_work(self) -> bool:
        return bool(self._waiting) or not self._started

    def wake(self) -> None:
        self._dirty.set()
        with self._written:
            if not self._started:
                self._started = True
                threading.Thread(target=self._work, name="record", daemon=True).start()

    def flush(self, seconds: float | None = None) -> None:
        """Wait until all that was put is written, unless the disk fails or is too slow."""
        with self._written:
            if self._waiting and not self.fault:
                goal = self.writes + len(self._waiting)
                self._hurry.set()
                self.wake()
                self._written.wait_for(lambda: self.writes >= goal or self.fault, seconds or FLUSH_S)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """From any thread but the frames'. All queries in the block see one state."""
        if self.settings.folder:
            with database.reading(self.settings.folder) as connection:
                yield connection
        else:
            with self._using:
                yield self._connection

    def serve_webhook(self, wanted: bool) -> None:
        """Change `RecordSettings.webhook`. It waits for a write that is under way."""
        with self._using, database.explained_record(self.file or Path()):
            self.settings = replace(self.settings, webhook=wanted)
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if wanted else 'NORMAL'}")

    def close(self) -> None:
        self._closed.set()
        self._hurry.set()
        self.wake()
        self._ended.wait(_CLOSING_S)

    def _open(self) -> Found:
        with database.explained_record(self.file or Path()):
            if self.file and not self.file.exists():
                old = self.file.with_name(OLD_FILE)
                with database.creating(self.file) as new:
                    if old.exists():
                        migrate_state(old, new)
                for suffix in ("", "-wal", "-shm"):
                    old.with_name(OLD_FILE + suffix).unlink(missing_ok=True)
            connection = self._connection = database.connect(self.file)
            self.serve_webhook(self.settings.webhook)
            unsent = list(map(tuple, connection.execute("SELECT * FROM unsent ORDER BY sequence")))
            self.outbox.unsent.extend(unsent)
            self.outbox.saved = unsent[-1][0] if unsent else 0
            last = f"SELECT {tallies.LAST_NUMBER}, {tallies.LAST_SEQUENCE}, (SELECT max(id) FROM shifts)"
            number, sequence, shift = connection.execute(last).fetchone()
            shifts, kept = tallies.read_shifts(connection, "end IS NULL"), database.kept_values(connection)
            kept = {name: value for name, value in kept.items() if name not in ("tallied", "sequence")}
            return Found(number, max(sequence, self.outbox.saved), shifts, shift or 0, kept)

    def _start_anew(self, error: DamagedError) -> Found:
        """A stream that refused to start would be started again and again."""
        assert self.file
        log.warning("%s A new record is begun, and the old one is kept as %s.", error, database.DAMAGED_COPY)
        with suppress(AttributeError, sqlite3.Error):
            self._connection.close()
        self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
        database.set_aside(self.file)
        found, self.outbox.saved = self._open(), 0
        return found

    def _work(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._ended.set)
            stack.enter_context(self._lock)
            while True:
                self._dirty.wait(_EXPIRY_S)
                self._dirty.clear()
                closed = self._closed.is_set()
                self._try_to_save()
                if closed and (self.fault or not self._waiting):
                    break
                if self._waiting or self.fault or time.monotonic() >= self._expires_at:
                    self._dirty.set()
                if self.fault or len(self._waiting) < _AT_ONCE:
                    pause = _WEBHOOK_PAUSE_S if self.settings.webhook else _PAUSE_S
                    self._hurry.wait(0 if closed else _RETRY_S if self.fault else pause)
                    self._hurry.clear()
            with self._using, suppress(sqlite3.Error):
                self._connection.close()

    def _try_to_save(self) -> None:
        writes, fault = list(map(self._waiting.__getitem__, range(min(len(self._waiting), _AT_ONCE)))), None
        try:
            try:
                self._save(writes)
            except DamagedError as error:
                self._start_anew(error)
                self.lost = True
                self._save(writes)
        except Exception as error:  # whatever it is, it is reported, and tried again
            fault, writes = getattr(error, "strerror", None) or str(error) or repr(error), []
            if self._pictures and getattr(error, "errno", None) == errno.ENOSPC:
                with suppress(OSError):
                    self._pictures.give_way()
        with self._written:
            for _ in writes:
                self._waiting.popleft()
            self.fault, self.writes = fault, self.writes + len(writes)
            self._written.notify_all()

    def _save(self, writes: list[Write]) -> None:
        if self.file and not self.file.exists():
            raise DamagedError(f"{self.file} has been deleted.")
        for entry in (each for each in writes if isinstance(each, Entry)):
            if self._pictures and self.writes_pictures and not entry.place.size and (jpeg := entry.jpeg()):
                entry.place = self._pictures.add(entry.number, jpeg)
        with self._using, database.explained_record(self.file or Path()):
            with database.transaction(self._connection, "IMMEDIATE") as connection:
                for write in writes:
                    (partial(_insert, write) if isinstance(write, Entry) else write)(connection)
                saved = self.outbox.save(connection)
                if tallies.untallied(connection) >= _TALLY_EVERY:
                    tallies.tally(connection)
                if time.monotonic() >= self._expires_at and not self._expire(connection):
                    self._expires_at = time.monotonic() + (_EXPIRY_S if self.file else _RETRY_S)
            self.outbox.saved = saved

    def _expire(self, connection: sqlite3.Connection) -> bool:
        """Delete some of what is too old, and say whether there may be more."""
        now = time.time()
        before, long_before = (now - _DAY_S * max(self.settings.days, days) for days in (0, COUNTS_DAYS))
        if self._pictures:
            self._pictures.delete(before=before)
        surplus = connection.execute(f"SELECT {tallies.LAST_NUMBER}").fetchone()[0]
        surplus -= MOST_ENTRIES if self.file else MOST_IN_MEMORY
        # Entries are in the order of their times, but for those of a clock that was wrong.
        oldest = connection.execute("SELECT number, time FROM entries ORDER BY number")
        due = takewhile(lambda row: row[0] <= surplus or not before <= row[1] <= now + _DAY_S, oldest)
        numbers = ((number,) for number, when in due if number <= surplus or when < before)
        if expired := list(islice(numbers, _AT_ONCE)):
            tallies.tally(connection)
            connection.executemany("DELETE FROM entries WHERE number = ?", expired)
        oldest.close()
        connection.execute("DELETE FROM tallies WHERE quarter < ?", (long_before / tallies.QUARTER_S,))
        ended = "FROM shifts WHERE end < ?"
        connection.execute(f"DELETE FROM totals WHERE shift IN (SELECT id {ended})", (long_before,))
        connection.execute(f"DELETE {ended}", (long_before,))
        return len(expired) == _AT_ONCE


def _insert(entry: Entry, connection: sqlite3.Connection) -> None:
    row = entry.row()
    connection.execute(f"INSERT INTO entries VALUES (?{', ?' * (len(row) - 1)})", row)
