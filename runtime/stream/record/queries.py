"""Choosing entries of the record, to list them or to count them."""

from __future__ import annotations

import csv
import io
import math
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from mote_edge.runtime.data.names import class_name
from mote_edge.runtime.stream.record.database import kept_values
from mote_edge.runtime.stream.record.entries import Entry, Truth
from mote_edge.runtime.stream.record.tallies import COLUMNS, QUARTER, QUARTER_S, TALLIED, save_truth
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.system.wording import spreadsheet_cell

OUTCOMES = {
    "known": "state = 'known'",
    "unknown": "state = 'unknown'",
    "empty": "state = 'empty'",
    "answered": "state != ''",
    "counted": "shift != 0",
    "right": "place = 1",
    "wrong": "truth != '' AND place != 1",
    "mismatch": "till != '' AND sure AND place != 1",
    "feedback": "till != ''",
    "unoffered": "till != '' AND place = 0",
    "inspected": "verdict != ''",
    "passed": "verdict = 'pass'",
    "rejected": "verdict = 'reject'",
    "other": "state = ''",
}
_CLASS_COLUMNS = {"class": ("label", "truth"), "label": ("label",), "truth": ("truth",), "best": ("best",)}
_COLUMNS = {"camera": ("camera", "source"), "event": ("event",), "till": ("till",), "shift": ("shift",)}
FIELDS = ("since", "until", "day", "outcome", *_CLASS_COLUMNS, *_COLUMNS)
CSV_COLUMNS = (
    *("time", "id", "sequence", "event", "camera", "label", "state", "class_id", "confidence"),
    *("outcome", "truth", "till", "shift", "direction", "request", "file", "bundle", "cause"),
    *(f"{column}_{place}" for place in range(1, 6) for column in ("offer", "confidence")),
    *("verdict", "reason", "score", "threshold"),
)
CSV_HEADER = ",".join(CSV_COLUMNS) + "\r\n"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LATEST = 1e11
PAGE = 1000


@dataclass(frozen=True)
class Filter:
    since: float = 0.0
    until: float = _LATEST
    outcomes: tuple[str, ...] = ()
    """Of `OUTCOMES`. All must hold."""
    equal: Mapping[str, str] = field(default_factory=dict)
    """By the other names in `FIELDS`."""

    @classmethod
    def parse(cls, given: Mapping[str, str], zone: tzinfo | None = None) -> Filter:
        """Read a user's texts for any of `FIELDS`. Dates are those of `zone`, by default this machine's."""
        since, until = 0.0, _LATEST
        if "day" in given:
            since, until = day_span(given["day"], zone)
        if "since" in given:
            since = max(since, _moment("since", given["since"], zone))
        if "until" in given:
            until = min(until, _moment("until", given["until"], zone))
        outcomes = tuple(given["outcome"].split(",")) if "outcome" in given else ()
        if not set(outcomes) <= set(OUTCOMES):
            raise MoteError(f"an outcome is one of {', '.join(OUTCOMES)}.")
        if not (given.get("shift", "0").isdecimal() and len(given.get("shift", "")) < 19):
            raise MoteError("a shift is given by its number, as the summary lists it.")
        equal = {name: class_name(given[name]) for name in _CLASS_COLUMNS if name in given}
        equal |= {
            name: given[name].encode(errors="backslashreplace").decode() for name in _COLUMNS if name in given
        }
        return cls(since, until, outcomes, equal)

    def holds(self, when: float, till: str) -> bool:
        """Say whether a sale is of the chosen time and till."""
        return self.since <= when < self.until and self.equal.get("till", till) == till


class Query:
    """One filter, on one state of the record. A class goes by its present name and its former ones."""

    def __init__(self, connection: sqlite3.Connection, chosen: Filter) -> None:
        self.connection, self.chosen = connection, chosen
        self.names: dict[str, str] = kept_values(connection).get("names", {})
        self._values: dict[str, object] = {"since": chosen.since, "until": chosen.until}
        conditions = [OUTCOMES[outcome] for outcome in chosen.outcomes]
        for name, text in chosen.equal.items():
            texts = self._spellings(text) if name in _CLASS_COLUMNS else [text]
            values = {f"{name}{at}": each for at, each in enumerate(texts)}
            listed = ", ".join(f":{key}" for key in values)
            conditions.append(" OR ".join(f"{e} IN ({listed})" for e in (_CLASS_COLUMNS | _COLUMNS)[name]))
            self._values |= values
        self._condition = " AND ".join(f"({each})" for each in conditions) or "1"
        self._in_time = f"time >= :since AND time < :until AND {self._condition}"

    def present(self, name: str) -> str:
        return self.names.get(name, name)

    def span(self, last: int | None, before: int | None) -> tuple[int, int]:
        """Give the numbers between which the chosen entries lie, or the `last` so many of those `before` one.

        The tallies stand in for an index.
        """
        query = f"SELECT min(number), max(number) FROM entries WHERE number > {TALLIED} AND {self._in_time}"
        low, high = self.connection.execute(query, self._values).fetchone()
        first, final = (each // QUARTER_S for each in (self.chosen.since, self.chosen.until))
        least, greatest = self._numbers_of(f"quarter BETWEEN {first} AND {final}")
        least, greatest = least or low or 0, high or greatest
        greatest = min(greatest, before - 1) if before else greatest
        if last:
            row = self._between("number", least, greatest, f"DESC LIMIT 1 OFFSET {last - 1:d}").fetchone()
            least = row[0] if row else least
        return least, greatest

    def entries(self, least: int, greatest: int) -> list[Json]:
        """Give a page of those between two numbers, with the classes' present names."""
        return [
            self._as_json(Entry.of_row(row)) for row in self._between("*", least, greatest, f"LIMIT {PAGE}")
        ]

    def counted(self, groups: str, condition: str = "1") -> list[Any]:
        """Group by some columns of the tallies, and give their values and then the number of entries."""
        first, last = math.ceil(self.chosen.since / QUARTER_S), math.floor(self.chosen.until / QUARTER_S)
        whole = f"quarter >= {first} AND quarter < {last}"
        parts = [f"SELECT quarter, {COLUMNS}, count FROM tallies WHERE {whole} AND {self._condition}"]
        entries = f"SELECT {QUARTER}, {COLUMNS}, 1 FROM entries WHERE {self._in_time}"
        parts.append(f"{entries} AND number > {TALLIED}")
        # A quarter that the time cuts is counted from its entries.
        for quarter in {int(e // QUARTER_S) for e in (self.chosen.since, self.chosen.until) if e % QUARTER_S}:
            least, greatest = self._numbers_of(f"quarter = {quarter}")
            parts.append(f"{entries} AND number BETWEEN {least} AND {greatest} AND {QUARTER} = {quarter}")
        query = f"""SELECT {groups}, sum(count) FROM ({" UNION ALL ".join(parts)})
            WHERE {condition} GROUP BY {groups} HAVING sum(count) > 0"""
        return self.connection.execute(query, self._values).fetchall()

    def _as_json(self, entry: Entry) -> Json:
        fields = entry.as_json()
        renamed = {name: self.present(fields[name]) for name in ("label", "truth") if fields.get(name)}
        if entry.top:
            fields["top"] = [{**each, "label": self.present(each["label"])} for each in fields["top"]]
        return fields | renamed

    def withdraw_feedback(self) -> int:
        """Take the feedback away from the chosen entries, and count those."""
        query = f"SELECT number FROM entries WHERE till != '' AND {self._in_time}"
        numbers = self.connection.execute(query, self._values).fetchall()
        for (number,) in numbers:
            save_truth(self.connection, number, Truth())
        return len(numbers)

    def _spellings(self, name: str) -> list[str]:
        present = self.present(name)
        return [present, *(old for old, new in self.names.items() if new == present)]

    def _between(self, columns: str, least: int, greatest: int, order: str) -> sqlite3.Cursor:
        chosen = f"number BETWEEN {least:d} AND {greatest:d} AND {self._in_time}"
        return self.connection.execute(
            f"SELECT {columns} FROM entries WHERE {chosen} ORDER BY number {order}", self._values
        )

    def _numbers_of(self, quarters: str) -> tuple[int, int]:
        query = f"SELECT min(least), max(greatest) FROM tallies WHERE {quarters} AND {self._condition}"
        least, greatest = self.connection.execute(query, self._values).fetchone()
        return least or 0, greatest or 0


def pages(
    reading: Callable[[], AbstractContextManager[sqlite3.Connection]],
    chosen: Filter,
    last: int | None = None,
    before: int | None = None,
) -> Iterator[list[Json]]:
    """Give the chosen entries, the oldest first. Pages are read singly, so a slow reader holds no lock."""
    with reading() as connection:
        least, greatest = Query(connection, chosen).span(last, before)
    while True:
        with reading() as connection:
            page = Query(connection, chosen).entries(least, greatest)
        if not page:
            return
        least = page[-1]["number"] + 1
        yield page


def as_csv(entries: Iterable[Json], zone: tzinfo | None = None) -> str:
    """Give rows of `CSV_COLUMNS`, in which a spreadsheet takes no name for a formula."""
    text = io.StringIO()
    writer = csv.writer(text)
    for entry in entries:
        cells = {
            **entry,
            **(entry.get("inspection") or {}),
            "time": moment_at(entry["time"], zone).isoformat(" ", "milliseconds"),
        }
        for place, offer in enumerate(entry.get("top", ()), 1):
            cells |= {f"offer_{place}": offer["label"], f"confidence_{place}": offer["confidence"]}
        writer.writerow(spreadsheet_cell(cells.get(column)) for column in CSV_COLUMNS)
    return text.getvalue()


def moment_at(seconds: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(seconds, zone).astimezone(zone)


def feedback_to_take_back(given: Mapping[str, str], zone: tzinfo | None = None) -> tuple[Filter, str]:
    """Read a `day`, `since`, `until` and `till`, of which one is needed. Also gives them in words."""
    if not given:
        raise MoteError("say which feedback to take back: that of a day, of a till, or since a time.")
    words = {"day": "of", "since": "since", "until": "until", "till": "at"}
    what = " ".join(f"{word} {given[name][:100]}" for name, word in words.items() if name in given)
    return Filter.parse(given, zone), f"feedback {what}"


def day_span(text: str, zone: tzinfo | None = None) -> tuple[float, float]:
    """Give the start and the end of a day such as 2026-03-31, today or yesterday."""
    try:
        ago = {"today": 0, "yesterday": 1}.get(text)
        day = date.fromisoformat(text) if ago is None else datetime.now(zone).date() - timedelta(ago)
        start, end = (datetime.combine(day + timedelta(days), time(), zone).timestamp() for days in (0, 1))
    except (ValueError, OverflowError):
        raise MoteError(
            f'"{text[:40]}" is not a day. Give today, yesterday, or a date such as 2026-03-31.'
        ) from None
    return start, end


def _moment(name: str, text: str, zone: tzinfo | None) -> float:
    seconds = math.nan
    with suppress(ValueError, OverflowError):
        if text in ("today", "yesterday"):
            seconds = day_span(text, zone)[0]
        elif text[-1:] in _UNITS:
            seconds = datetime.now().timestamp() - float(text[:-1]) * _UNITS[text[-1]]
        elif "-" not in text:
            seconds = float(text)
        else:
            moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
            seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    if math.isnan(seconds):
        raise MoteError(
            f'{name} "{text[:40]}" is not a time. Give one such as 2026-03-31, "2026-03-31 14:00", today, '
            "8h or 7d for so long ago, or seconds since 1970."
        )
    return min(max(seconds, 0), _LATEST)
