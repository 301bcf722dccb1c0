"""Bringing an earlier release's `state.sqlite` into the record: numbering, totals and unsent events."""

import sqlite3
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from mote_edge.runtime.stream.record.database import keep, kept_values, transaction
from mote_edge.runtime.stream.record.tallies import save_totals
from mote_edge.runtime.stream.totals import Shift
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json

OLD_FILE = "state.sqlite"


def migrate_state(old: Path, record: sqlite3.Connection) -> None:
    try:
        with closing(sqlite3.connect(old, timeout=1)) as source:
            kept, unsent = kept_values(source), source.execute("SELECT * FROM unsent").fetchall()
    except (sqlite3.Error, ValueError) as error:
        if "locked" in str(error):
            raise BlockingIOError from error
        raise MoteError(
            f"cannot use {old}: {error}. Move it away, or give --state another folder."
        ) from error
    totals, items = kept.get("totals", {}), kept.get("items", {})
    views = enumerate({**totals, **items}, 1)
    with transaction(record):
        record.executemany("INSERT INTO unsent VALUES (?, ?)", unsent)
        keep(record, "sequence", max([kept.get("sequence", 0), *(sequence for sequence, _ in unsent)]))
        save_totals(
            record, [_shift(at, view, totals.get(view, {}), items.get(view, {})) for at, view in views]
        )


def _shift(number: int, view: str, totals: Mapping[str, int], items: Json) -> Shift:
    counts = Counter({(label, ""): count for label, count in {**totals, "": items.get("unknown", 0)}.items()})
    for direction, going in items.get("directions", {}).items():
        for label, count in going.items():
            counts[label, direction] = count
            counts[label, ""] -= count
    return Shift(number, view, items.get("since", time.time()), None, bool(items), +counts)
