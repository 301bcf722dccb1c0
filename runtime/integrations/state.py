"""What outlives a restart: the events' numbering, the totals, and the events not yet delivered."""

import json
import sqlite3
import threading
from collections import deque
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from mote_edge.runtime.integrations.video import require_writable
from mote_edge.runtime.stream.output import Output
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Json

MOST_UNSENT = 100_000
_PAUSE_S = 0.1
"""The least time between two writes, to spare a memory card. A kill loses the events since the last."""
_RETRY_S = 2.0
_TABLES = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS unsent (sequence INTEGER PRIMARY KEY, event TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS kept (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    COMMIT;
"""


class SavedState(Output):
    """Saves the state on a thread, so that a slow or full disk holds up neither frames nor deliveries."""

    def __init__(self, folder: Path, shared: Shared) -> None:
        require_writable(folder)
        file = folder / "state.sqlite"
        self.name, self._shared = str(file), shared
        self.changed = threading.Condition()
        """Guards `unsent`."""
        self.unsent: deque[tuple[int, str]] = deque(maxlen=MOST_UNSENT)
        self._fault: str | None = None
        self._dirty, self._closed = threading.Event(), threading.Event()
        try:
            self._database = sqlite3.connect(file, timeout=1, check_same_thread=False)
            self._database.executescript(_TABLES)
            self.unsent.extend(self._database.execute("SELECT * FROM unsent ORDER BY sequence"))
            kept = {name: json.loads(value) for name, value in self._database.execute("SELECT * FROM kept")}
        except (sqlite3.Error, ValueError) as error:
            if "locked" in str(error):
                raise MoteError(f"another stream uses {folder}. Give each its own --state.") from error
            raise MoteError(
                f"cannot use {file}: {error}. Move it away, or give --state another folder."
            ) from error
        self._saved = self.unsent[-1][0] if self.unsent else 0
        shared.history.sequence = max(kept.get("sequence", 0), self._saved)
        self._saved_totals: Json = {"totals": kept.get("totals", {}), "items": kept.get("items", {})}
        shared.totals.restore(*self._saved_totals.values())
        self._thread = threading.Thread(target=self._work, name="state", daemon=True)
        self._thread.start()

    def announce(self, happened: Event) -> None:
        self.touch()

    def touch(self) -> None:
        self._dirty.set()

    def poll(self) -> str | None:
        return self._fault

    def close(self) -> None:
        self._closed.set()
        self.touch()
        self._thread.join(5)

    def _work(self) -> None:
        closing = False
        while not closing:
            self._dirty.wait()
            self._dirty.clear()
            closing = self._closed.is_set()
            try:
                self._save()
                self._fault = None
            except sqlite3.Error as error:
                self._fault = str(error)
                self.touch()
            self._closed.wait(_RETRY_S if self._fault else _PAUSE_S)
        with suppress(sqlite3.Error):
            self._database.close()

    def _save(self) -> None:
        with self.changed:
            new = list(takewhile(lambda each: each[0] > self._saved, reversed(self.unsent)))
            sequence, totals = self._shared.history.sequence, self._shared.totals.stored()
            first = self.unsent[0][0] if self.unsent else sequence + 1
        kept = {
            "sequence": sequence,
            **{key: each for key, each in totals.items() if each is not self._saved_totals[key]},
        }
        with self._database as database:
            database.execute("DELETE FROM unsent WHERE sequence < ?", [first])
            database.executemany("REPLACE INTO unsent VALUES (?, ?)", new)
            database.executemany(
                "REPLACE INTO kept VALUES (?, ?)", [(name, json.dumps(kept[name])) for name in kept]
            )
        self._saved, self._saved_totals = new[0][0] if new else self._saved, totals
