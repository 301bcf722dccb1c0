"""Tables of files and their labels: any CSV, Roboflow's `_classes.csv`, Edge Impulse's `info.labels`."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mote_edge.runtime.data.images import PHOTO_SUFFIXES
from mote_edge.runtime.data.names import SplitName, split_named
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import some

TABLE_SUFFIXES = {".csv", ".tsv", ".labels"}
LARGEST_TABLE = 128 * 10**6
_FIRST_ROWS = 500  # that tell how a table is laid out
_WIDEST = 20_000
_LABEL_TITLES = (
    "label",
    "labelname",
    "classname",
    "class",
    "labels",
    "classes",
    "category",
    "choice",
    "target",
)
_SPLIT_TITLES = ("split", "set", "subset", "dataset", "datasets", "partition", "usage", "category")
_MARKS = {
    **dict.fromkeys(("1", "1.0", "1,0", "1.00", "1,00", "true", "yes", "x"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "0.00", "0,00", "false", "no", ""), False),
}

Find = Callable[[str], Path | None]
"""Gives the photo that a cell names, if it is there."""


class Row(NamedTuple):
    place: str
    """Its table and line, for messages."""
    file: str
    photo: Path | None
    labels: tuple[str, ...]
    split: SplitName | None = None
    fault: str | None = None


def read_table(table: Path, find: Find) -> list[Row]:
    """Give no rows for a table that is about something else than photos."""
    try:
        if table.stat().st_size > LARGEST_TABLE:
            raise MoteError(f"{table} is larger than {LARGEST_TABLE // 10**6} MB. Cut it into several.")
        text = table.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        return list(
            (_edge_impulse_rows if table.suffix.lower() == ".labels" else _csv_rows)(table, text, find)
        )
    except UnicodeError:
        raise MoteError(f"{table} is not UTF-8 text. Save it as UTF-8 (in Excel, as CSV UTF-8).") from None
    except csv.Error as error:
        raise MoteError(f"cannot read {table}: {error}. Look for a quote that is not closed.") from error
    except OSError as error:
        raise MoteError(f"cannot read {table}: {error.strerror}.") from error


def _edge_impulse_rows(table: Path, text: str, find: Find) -> Iterator[Row]:
    if table.name.lower() == "bounding_boxes.labels":
        return
    try:
        for number, entry in enumerate(json.loads(text)["files"], 1):
            label, file = entry.get("label") or {}, entry["path"].strip()
            name = label.get("label", "") if isinstance(label, dict) else label
            labels = tuple(filter(None, [str(name).strip() if isinstance(name, str | int) else ""]))
            yield Row(
                f"{table}, entry {number}", file, find(file), labels, split_named(entry.get("category", ""))
            )
    except json.JSONDecodeError as error:
        raise MoteError(f"{table} is not JSON: {error}. Export it again.") from error
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise MoteError(f'{table} has no list of "files", each with a "path". Export it again.') from error


def _csv_rows(table: Path, text: str, find: Find) -> Iterator[Row]:
    layouts = {each: _file_column(list(islice(_lines(text, each), _FIRST_ROWS)), find) for each in ",;\t|"}
    delimiter = max(layouts, key=lambda each: layouts[each][0])
    (found, _), column = layouts[delimiter]
    if not found:
        return
    lines = list(_lines(text, delimiter))
    start = next(index for index, (_, cells) in enumerate(lines) if _is_file(_cell(cells, column), find))
    above = [cells for _, cells in lines[:start] if _cell(cells, column) and sum(map(bool, cells)) > 1]
    titled = [cells for cells in above if set(map(_plain, cells)) & set(_LABEL_TITLES)]
    header = (titled or above or [[]])[-1]
    if header:  # the first rows may name photos that are not there
        start = next(index for index, (_, cells) in enumerate(lines) if cells is header) + 1
    body = [(number, cells) for number, cells in lines[start:] if cells != header]
    columns = _Columns(
        table, header, column, [cells for _, cells in body if _is_file(_cell(cells, column), find)]
    )
    for number, cells in body:
        file = _cell(cells, column)
        labels, fault = columns.labels(cells)
        split = None if columns.split is None else split_named(_cell(cells, columns.split))
        yield Row(f"{table}, line {number}", file, find(file), labels, split, fault)


class _Columns:
    """Which columns hold the label, or a 1 or 0 for each class, and which the split."""

    def __init__(self, table: Path, header: list[str], file: int, rows: Sequence[list[str]]) -> None:
        self._header, rows = header, rows[:_FIRST_ROWS]
        places = [place for place in range(len(header) or max(map(len, rows))) if place != file]
        values = {place: [_cell(cells, place).lower() for cells in rows] for place in places}
        titles = {place: _plain(_cell(header, place)) for place in places if header or any(values[place])}
        titles = {place: title for place, title in titles.items() if title or not header}
        splits = [
            place
            for place, title in titles.items()
            if title in ("", *_SPLIT_TITLES)
            and _mostly([split_named(each) for each in values[place] if each])
        ]
        self.split = splits[0] if splits and len(titles) > 1 else None
        titles = {place: title for place, title in titles.items() if place != self.split}
        marked = [place for place in titles if header and _mostly([each in _MARKS for each in values[place]])]
        named = [place for wanted in _LABEL_TITLES for place, title in titles.items() if title == wanted]
        self._marked: list[int] = []
        if marked == list(titles) and table.name.lower() == "_classes.csv":
            self._marked = marked
        elif named or len(titles) == 1:
            self._label = (named or list(titles))[0]
        elif len(marked) > 1:
            self._marked = marked
        if not (self._marked or named or len(titles) == 1):
            found = f"Its columns are {some([repr(each[:40]) for each in header if each])}. " * bool(header)
            raise MoteError(f'cannot tell which column of {table} holds the labels. {found}Title it "label".')

    def labels(self, cells: list[str]) -> tuple[tuple[str, ...], str | None]:
        """Give a row's labels, and what is wrong with it, if anything."""
        if self._header and any(cells[len(self._header) :]):
            return (), "has more cells than the header has titles: put quotes round a name with a comma"
        if not self._marked:
            return tuple(filter(None, [_cell(cells, self._label)])), None
        marks = {place: _MARKS.get(_cell(cells, place).lower()) for place in self._marked}
        if odd := [cells[place] for place, mark in marks.items() if mark is None]:
            return (), f"has {odd[0][:40]!r} where a 1 or a 0 belongs"
        labels = (self._header[place] for place, mark in marks.items() if mark)
        return tuple(label for label in labels if label != "Unlabeled"), None  # Roboflow's word for none


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if len(cells) > _WIDEST:
            raise csv.Error(f"line {reader.line_num} has more than {_WIDEST:,} cells")
        if any(stripped := [cell.strip() for cell in cells]):
            yield reader.line_num, stripped


def _file_column(lines: list[tuple[int, list[str]]], find: Find) -> tuple[tuple[int, int], int]:
    """Find the column that names most photos. Give how well it does so, and its place."""
    columns: dict[int, set[str]] = {0: set()}
    for _, cells in lines:
        for place, cell in enumerate(cells if len(cells) > 1 else ()):
            columns.setdefault(place, set()).add(cell)
    scores = {
        # A row's number may look like a photo's name without its ending.
        place: (sum(3 * _has_ending(cell) + bool(find(cell)) for cell in cells), -place)
        for place, cells in columns.items()
    }
    best = max(scores, key=scores.__getitem__)
    return scores[best], best


def _is_file(cell: str, find: Find) -> bool:
    return _has_ending(cell) or find(cell) is not None


def _has_ending(cell: str) -> bool:
    return f".{cell.rpartition('.')[2].lower()}" in PHOTO_SUFFIXES and "." in cell


def _cell(cells: Sequence[str], place: int) -> str:
    return cells[place] if place < len(cells) else ""


def _plain(title: str) -> str:
    return re.sub(r"[-_ ]", "", title.lower())


def _mostly(values: Sequence[object]) -> bool:
    return 2 * sum(map(bool, values)) > len(values)
