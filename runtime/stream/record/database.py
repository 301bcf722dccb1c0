"""The record's SQLite file: making it, connecting to it, and setting a damaged one aside."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from mote_edge.runtime.classes.database import explained
from mote_edge.runtime.system.errors import DamagedError, MoteError
from mote_edge.runtime.system.files import replacing

DEFAULT_STATE = Path("mote-state")
FILE, DAMAGED_COPY = "record.sqlite", "record.damaged"
VERSION = 1
_PATIENCE_S = 10


def connect(file: Path | None) -> sqlite3.Connection:
    """Open a record, or with no file make one in memory."""
    address = f"{file.absolute().as_uri()}?mode=rw" if file else ":memory:"
    connection = sqlite3.connect(
        address, _PATIENCE_S, isolation_level=None, check_same_thread=False, uri=True
    )
    connection.row_factory = sqlite3.Row
    try:
        if file is None:
            _create_tables(connection)
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise MoteError(f"{file} was written by a later release. Upgrade mote-edge.")
        if version < VERSION:
            raise sqlite3.DatabaseError("it is empty, or is not a record")
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def creating(file: Path) -> Iterator[sqlite3.Connection]:
    """Give a new record to fill, which only its owner can read. It gets its name if the block ends well."""
    with replacing(file) as partial:
        partial.chmod(0o600)  # SQLite gives its other files the same
        with closing(sqlite3.connect(partial, isolation_level=None)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            _create_tables(connection)
            yield connection
            connection.execute("PRAGMA journal_mode = WAL")
        for left in (f"{file.name}-wal", f"{file.name}-shm"):  # of a record that was deleted
            file.with_name(left).unlink(missing_ok=True)


@contextmanager
def opened(folder: Path) -> Iterator[sqlite3.Connection]:
    """Connect to the record in a folder, whether or not its stream is running."""
    file = folder / FILE
    try:
        file.stat()
    except FileNotFoundError:
        raise MoteError(f"there is no record in {folder}. Give --state the folder of the stream.") from None
    with explained_record(file), closing(connect(file)) as connection:
        yield connection


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """All queries in the block see one state."""
    with opened(folder) as connection, transaction(connection):
        yield connection


@contextmanager
def explained_record(file: Path) -> Iterator[None]:
    """Turn SQLite's errors into a failing disk's `OSError`, or into a `DamagedError`."""
    try:
        with explained(file):
            yield
    except DamagedError as error:
        raise DamagedError(f"{file} is damaged ({error.__cause__}).") from error


@contextmanager
def transaction(connection: sqlite3.Connection, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
    with connection:
        connection.execute(f"BEGIN {kind}")
        yield connection


def set_aside(file: Path) -> None:
    for suffix in ("-wal", ""):
        if (part := file.with_name(file.name + suffix)).exists():
            part.replace(file.with_name(DAMAGED_COPY + suffix))


def kept_values(connection: sqlite3.Connection) -> dict[str, Any]:
    return {name: json.loads(value) for name, value in connection.execute("SELECT * FROM kept")}


def keep(connection: sqlite3.Connection, name: str, value: object) -> None:
    connection.execute("REPLACE INTO kept VALUES (?, ?)", (name, json.dumps(value)))


def _create_tables(connection: sqlite3.Connection) -> None:
    connection.executescript(resources.files(__package__).joinpath("schema.sql").read_text(encoding="utf-8"))
