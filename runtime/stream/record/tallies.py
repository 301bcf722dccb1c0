"""Keeping the tallies and the shifts' totals true to the entries, so that no summary has to read those.

They are brought up to date only now and then, to spare a memory card. A query adds the entries since.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable

from mote_edge.runtime.stream.record.database import keep
from mote_edge.runtime.stream.record.entries import Truth
from mote_edge.runtime.stream.totals import Shift

QUARTER_S = 900
COLUMNS = (
    "event, camera, source, label, state, direction, shift, best, sure, truth, till, place, slip, verdict"
)
"""Those that entries and tallies share."""
QUARTER = f"CAST(time / {QUARTER_S} AS INTEGER)"
TALLIED = "coalesce((SELECT CAST(value AS INTEGER) FROM kept WHERE name = 'tallied'), 0)"
LAST_NUMBER = f"max({TALLIED}, coalesce((SELECT max(number) FROM entries), 0))"
LAST_SEQUENCE = """max(
    coalesce((SELECT CAST(value AS INTEGER) FROM kept WHERE name = 'sequence'), 0),
    coalesce((SELECT max(sequence) FROM entries WHERE sequence IS NOT NULL), 0))"""


def untallied(connection: sqlite3.Connection) -> int:
    return int(connection.execute(f"SELECT {LAST_NUMBER} - {TALLIED}").fetchone()[0])


def tally(connection: sqlite3.Connection) -> None:
    """Count the entries that have come since the last time. Only those that are counted may be deleted."""
    _add(connection, f"number > {TALLIED}", 1)
    connection.execute(
        f"""INSERT INTO totals SELECT shift, label, direction, count(*) FROM entries
        WHERE number > {TALLIED} AND shift GROUP BY 1, 2, 3
        ON CONFLICT (shift, label, direction) DO UPDATE SET count = count + excluded.count"""
    )
    number, sequence = connection.execute(f"SELECT {LAST_NUMBER}, {LAST_SEQUENCE}").fetchone()
    keep(connection, "tallied", number)
    keep(connection, "sequence", sequence)


def save_truth(connection: sqlite3.Connection, number: int, truth: Truth) -> None:
    tallied = f"number = {number:d} AND number <= {TALLIED}"
    _add(connection, tallied, -1)
    statement = "UPDATE entries SET truth = ?, till = ?, place = ?, slip = ? WHERE number = ?"
    connection.execute(statement, (*truth, number))
    _add(connection, tallied, 1)


def save_shift(connection: sqlite3.Connection, shift: Shift) -> None:
    row = shift.id, shift.view, shift.start, shift.end, shift.finds
    connection.execute("REPLACE INTO shifts VALUES (?, ?, ?, ?, ?)", row)


def save_totals(connection: sqlite3.Connection, shifts: Iterable[Shift]) -> None:
    """Write shifts whose counts do not follow from the entries, as after a rename or a loss."""
    tally(connection)
    for shift in shifts:
        save_shift(connection, shift)
        connection.execute("DELETE FROM totals WHERE shift = ?", (shift.id,))
        rows = ((shift.id, *key, count) for key, count in shift.counts.items())
        connection.executemany("INSERT INTO totals VALUES (?, ?, ?, ?)", rows)


def read_shifts(connection: sqlite3.Connection, condition: str, *values: object) -> list[Shift]:
    """Give the shifts that meet a condition, with their counts, the oldest first."""
    chosen = f"shift IN (SELECT id FROM shifts WHERE {condition})"
    query = f"""SELECT * FROM totals WHERE {chosen} UNION ALL
        SELECT shift, label, direction, 1 FROM entries WHERE number > {TALLIED} AND {chosen}"""
    counts: dict[int, Counter[tuple[str, str]]] = defaultdict(Counter)
    for shift, label, direction, count in connection.execute(query, values * 2):
        counts[shift][label, direction] += count
    rows = connection.execute(f"SELECT * FROM shifts WHERE {condition} ORDER BY id", values)
    return [Shift(at, view, start, end, bool(finds), counts[at]) for at, view, start, end, finds in rows]


def _add(connection: sqlite3.Connection, condition: str, sign: int) -> None:
    connection.execute(
        f"""INSERT INTO tallies SELECT {QUARTER}, {COLUMNS}, {sign} * count(*), min(number), max(number)
        FROM entries WHERE {condition} GROUP BY 1, {COLUMNS}
        ON CONFLICT (quarter, {COLUMNS}) DO UPDATE SET count = count + excluded.count,
            least = min(least, excluded.least), greatest = max(greatest, excluded.greatest)"""
    )
