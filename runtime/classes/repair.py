"""Saving what can still be read of a damaged store."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from mote_edge.runtime.classes.changes import new_version
from mote_edge.runtime.classes.database import WAY_BACK, connect, create_tables, explained
from mote_edge.runtime.classes.examples import digest
from mote_edge.runtime.classes.store import read_taught
from mote_edge.runtime.system.files import replacing
from mote_edge.runtime.system.wording import some

DAMAGED_COPY = "damaged.copy"
_LARGEST_ROWID = 2**40


def repair(damaged: Path, target: Path) -> None:
    """Write every sound row to `target`, with a note of what was lost. That may be the file itself."""
    with explained(target), replacing(target) as partial:
        with closing(connect(damaged)) as source, closing(connect(partial)) as copy:
            create_tables(copy)
            with suppress(sqlite3.DatabaseError):
                source.execute("PRAGMA writable_schema = ON")  # without which a short file is refused whole
            tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            with copy:
                copy.execute("BEGIN")
                for (table,) in copy.execute(tables).fetchall():
                    for row in _sound_rows(source, table):
                        with suppress(sqlite3.DatabaseError):
                            copy.execute(f"INSERT INTO {table} VALUES (?{', ?' * (len(row) - 1)})", row)
                copy.execute("REPLACE INTO settings VALUES ('damage', ?)", (_losses(copy),))
                _keep_summaries(copy)
                _drop_orphans(copy)
                new_version(copy)
        if target == damaged:
            (kept := damaged.with_name(DAMAGED_COPY)).unlink(missing_ok=True)
            try:
                os.link(damaged, kept)
            except OSError:  # FAT has no links
                damaged.replace(kept)


def _sound_rows(source: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    """Read a row at a time, and step over those that cannot be read."""
    after, step = -1, 1
    while after < _LARGEST_ROWID:
        try:
            row = source.execute(f"SELECT rowid, * FROM {table} WHERE rowid > ? LIMIT 1", (after,)).fetchone()
        except sqlite3.DatabaseError:
            after, step = after + step, step + 1 + step // 4
            continue
        if row is None or row[0] <= after:
            return
        after, step = row[0], 1
        yield row[1:]


def _keep_summaries(copy: sqlite3.Connection) -> None:
    """A lesson that has lost all its examples goes on answering from its newest summaries."""
    emptied = "SELECT id FROM lessons WHERE size AND id NOT IN (SELECT lesson FROM examples)"
    newest = f"SELECT max(rowid) FROM summaries WHERE lesson IN ({emptied}) GROUP BY lesson, space"
    copy.execute(f"UPDATE OR REPLACE summaries SET digest = ? WHERE rowid IN ({newest})", (digest(()),))
    copy.execute(
        f"UPDATE lessons SET pooled = size WHERE id IN ({emptied} INTERSECT SELECT lesson FROM summaries)"
    )


def _drop_orphans(copy: sqlite3.Connection) -> None:
    """The ids of lost rows will be given out again, so nothing may refer to them."""
    for table in ("examples", "features", "summaries", "removals"):
        copy.execute(f"DELETE FROM {table} WHERE lesson NOT IN (SELECT id FROM lessons)")
    for table in ("features", "removals"):
        copy.execute(f"DELETE FROM {table} WHERE example AND example NOT IN (SELECT id FROM examples)")
    for table in ("classes", "edits", "lessons", "removals"):
        copy.execute(f"INSERT OR IGNORE INTO changes SELECT change, '', 0, 'settled' FROM {table}")


def _losses(copy: sqlite3.Connection) -> str:
    taught = read_taught(copy)
    names = {stored.id: stored.names[-1] for stored in taught.classes}
    short = """SELECT class FROM lessons
        WHERE size > (SELECT count(*) FROM examples WHERE lesson = lessons.id)
        OR pooled AND id NOT IN (SELECT lesson FROM summaries)"""
    unpictured = """SELECT class FROM lessons JOIN examples ON lesson = lessons.id
        WHERE photo NOT IN (SELECT photo FROM pictures)"""
    query = f"{short} UNION {unpictured}" if taught.keeps_pictures else short
    if lost := sorted({names.get(row[0], "other things") for row in copy.execute(query)}):
        return f"examples of {some(lost, 50)} were lost. {WAY_BACK}"
    return "no example is known to be lost, but check its classes." if names else f"all was lost. {WAY_BACK}"
