"""The SQLite file in `.taught/`: making it, connecting to it, and saying what is wrong with it."""

from __future__ import annotations

import errno
import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from mote_edge.runtime.system.errors import DamagedError, MoteError
from mote_edge.runtime.system.files import replacing

TAUGHT_FOLDER = ".taught"
FILE = "examples.sqlite"
MARKER = "manifest.json"
"""It shows that the folder has had a database, and keeps earlier releases from taking it for an empty one."""
VERSION = 2
WAY_BACK = "Bring it back with `mote-edge restore BACKUP`, or teach again."

_RESERVE, _RESERVE_BYTES = "reserve", 4 << 20
"""A file that is given up on a full disk, so that SQLite can still write the journal of a removal."""
_PATIENCE_S = 600
_T = TypeVar("_T")


class CorruptError(DamagedError):
    """The database is there, but SQLite cannot read all of it."""


class Database:
    """For any thread. A file that is not there yet reads as empty, and is made by the first write."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.file = folder, folder / FILE
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.reading() as connection:
            return connection.execute(query, values).fetchall()

    def value(self, query: str, *values: object) -> Any:
        return next((row[0] for row in self.rows(query, *values)), None)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """All queries in the block see one state."""
        with self._lock, explained(self.file):
            connection = self._connected()
            if connection.in_transaction:
                yield connection
                return
            with connection:
                connection.execute("BEGIN")
                yield connection

    def write(self, work: Callable[[sqlite3.Connection], _T], *, frees: bool = False) -> _T:
        """Do some work in one transaction. Work that `frees` room succeeds on a full disk too."""
        with self._lock:
            try:
                return self._write(work, keep_reserve=not frees)
            except OSError:
                if not (frees and (self.folder / _RESERVE).exists()):
                    raise
                (self.folder / _RESERVE).unlink()
                return self._write(work, keep_reserve=False)

    def execute(self, statement: str, rows: Sequence[Sequence[object]], *, frees: bool = False) -> None:
        if rows:
            self.write(lambda connection: connection.executemany(statement, rows), frees=frees)

    def _write(self, work: Callable[[sqlite3.Connection], _T], *, keep_reserve: bool) -> _T:
        with explained(self.file):
            if not self.file.exists():
                self._create()
            if not (self.folder / MARKER).exists():
                write_marker(self.folder)
            if keep_reserve and not (self.folder / _RESERVE).exists():
                with replacing(self.folder / _RESERVE) as partial, partial.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)
            with self._connected() as connection:
                connection.execute("BEGIN IMMEDIATE")
                return work(connection)

    def _create(self) -> None:
        if self._inode is not None:
            raise self._gone()
        self.folder.mkdir(exist_ok=True)
        create_empty(self.file)

    def unsynced(self) -> None:
        """Stop waiting for the disk, for a database that is thrown away unless it is finished."""
        self._connected().execute("PRAGMA synchronous = OFF")

    def copy_to(self, file: Path) -> None:
        """Write one whole state to a new file. It works even after the database's own file was deleted."""
        with self._lock, explained(file), closing(connect(file)) as copy:
            (self._connection if self.is_gone and self._connection else self._connected()).backup(copy)

    def copy_from(self, file: Path) -> None:
        """Replace everything with another database's content, in one step."""
        with self._lock, explained(self.file), closing(connect(file)) as source:
            source.backup(self._connected())

    @property
    def is_gone(self) -> bool:
        """Whether the file was deleted while it was in use."""
        return self._inode is not None and not self.file.exists()

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = self._inode = None

    def _connected(self) -> sqlite3.Connection:
        """Connect again if another file has taken the place of ours, as after a repair."""
        if self._connection and self._connection.in_transaction:
            return self._connection
        inode = None
        with suppress(FileNotFoundError):
            inode = self.file.stat().st_ino
        if inode is None and self._inode is not None:
            raise self._gone()
        if self._connection is None or inode != self._inode:
            self.close()
            self._connection, self._inode = _opened(self.file if inode else None), inode
        return self._connection

    def _gone(self) -> MoteError:
        return DamagedError(f"{self.file} has been deleted, and with it all that was taught here.")


def connect(file: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(file, _PATIENCE_S, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def create_tables(connection: sqlite3.Connection) -> None:
    """For a new file that nobody reads yet, and that is synced when it gets its name."""
    schema = resources.files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
    connection.executescript(f"PRAGMA synchronous = OFF; {schema}")


def create_empty(file: Path) -> None:
    with explained(file), replacing(file) as partial, closing(connect(partial)) as connection:
        create_tables(connection)


def write_marker(folder: Path) -> None:
    with replacing(folder / MARKER) as partial:
        partial.write_text(json.dumps({"format": "mote-edge layer", "version": VERSION}))


def _opened(file: Path | None) -> sqlite3.Connection:
    connection = connect(file or ":memory:")
    try:
        if file is None:
            create_tables(connection)
        connection.execute("PRAGMA secure_delete = ON")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise MoteError(f"{file} was written by a later release. Upgrade mote-edge.")
        if version < VERSION:
            raise CorruptError(f"{file} is empty, or is not a store of examples. {WAY_BACK}")
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def explained(file: Path) -> Iterator[None]:
    """Turn SQLite's errors into a failing disk's `OSError`, or into damage."""
    try:
        yield
    except sqlite3.OperationalError as error:
        causes = {"full": errno.ENOSPC, "readonly": errno.EACCES, "unable to open": errno.EACCES}
        causes |= {"I/O": errno.EIO, "locked": errno.EBUSY}
        if (code := next((code for word, code in causes.items() if word in str(error)), None)) is None:
            raise CorruptError(f"{file} is damaged ({error}). {WAY_BACK}") from error
        raise OSError(code, os.strerror(code), str(file)) from error
    except sqlite3.DatabaseError as error:
        raise CorruptError(f"{file} is damaged ({error}). {WAY_BACK}") from error
