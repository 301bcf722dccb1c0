"""Matching the rows of label tables with the photos that lie beside them."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

from mote_edge.runtime.data.archives import as_given
from mote_edge.runtime.data.images import PHOTO_SUFFIXES
from mote_edge.runtime.data.label_tables import TABLE_SUFFIXES, Row, read_table
from mote_edge.runtime.data.listing import files_in, files_under, natural_order
from mote_edge.runtime.data.names import SplitName, clean_name, folded, loosely, split_named
from mote_edge.runtime.data.videos import VIDEO_SUFFIXES
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count, some

log = logging.getLogger(__name__)

CLASS_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES
_MOST_WARNINGS = 10


def tables_in(folder: Path) -> list[Path]:
    """Kaggle's `sample_submission.csv` looks like one, but its labels are made up."""
    tables = files_in(folder, TABLE_SUFFIXES)
    return [table for table in tables if table.is_file() and "submission" not in table.name.lower()]


def rows_of(tables: Sequence[Path]) -> list[Row]:
    """Read the tables of one folder. A row's split is its own, its table's or its photo's folder's."""
    if not tables:
        return []
    rows, photos = [], _Photos(tables[0].parent)
    for table in tables:
        named = next(filter(None, map(split_named, re.split(r"[-_. ]", table.stem))), None)
        for row in read_table(table, partial(photos.find, split=named)):
            rows.append(row._replace(split=row.split or named or photos.split_of(row.photo, row.file)))
    return rows


def classes_in(rows: Sequence[Row]) -> dict[str, list[Path]]:
    """Sort the photos into classes. A row that does not give its photo one label is named, and left out."""
    given: dict[Path | None, set[str]] = {}
    spelled = usual_spellings(Counter(_clean(label, row) for row in rows for label in row.labels))
    for row in rows:
        given.setdefault(row.photo, set()).update(spelled[clean_name(label)] for label in row.labels)
    classes: dict[str, set[Path]] = {}
    faults = []
    for row in rows:
        labels = given[row.photo]
        if row.photo and not row.fault and row.labels and len(labels) == 1:
            classes.setdefault(min(labels), set()).add(row.photo)
        else:
            faults.append(row)
    named = [
        as_given(f"{row.place}: {row.file[:200]!r} {_fault(row, given[row.photo])}")
        for row in faults[:_MOST_WARNINGS]
    ]
    if not classes:
        raise MoteError(
            f"no row gives a photo one label. {named[0]}. Put the table beside its photos, or mend it."
        )
    for fault in named:
        log.warning("%s; left out", fault)
    if more := len(faults[_MOST_WARNINGS:]):
        log.warning("and %s like these", count(more, "more row"))
    return {name: sorted(photos, key=natural_order) for name, photos in sorted(classes.items())}


def warn_of_unlisted(rows: Sequence[Row]) -> None:
    listed = {row.photo for row in rows if row.photo}
    beside = (
        path for folder in {each.parent for each in listed} for path in files_in(folder, PHOTO_SUFFIXES)
    )
    if unlisted := sorted(path.name for path in beside if path not in listed):
        log.warning("left out %s that no row names: %s", count(len(unlisted), "photo"), some(unlisted, 3))


def usual_spellings(labels: Counter[str]) -> dict[str, str]:
    """Give each label its commonest spelling, as people type `Apple` and `apple.` for `apple`."""
    usual: dict[str, str] = {}
    spelled = {}
    for label in sorted(
        labels, key=lambda each: (-labels[each], each != loosely(each), each.isupper(), each)
    ):
        spelled[label] = usual.setdefault(loosely(label), label)
    if slips := [f"{label!r} as {name!r}" for label, name in spelled.items() if label != name]:
        log.warning("read the label %s", some(slips, 5))
    return spelled


def _clean(label: str, row: Row) -> str:
    try:
        return clean_name(label)
    except MoteError as error:
        raise MoteError(f"{row.place}: {error}") from error


def _fault(row: Row, labels: set[str]) -> str:
    if row.fault:
        return row.fault
    if row.photo is None:
        return "is not there, or could be several photos"
    return f"has {len(labels)} labels ({some(sorted(labels), 5)})" if row.labels else "has no label"


class _Photos:
    """Finds a folder's photos as tables name them: in any case, with or without folders and endings."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def _by_tail(self) -> dict[tuple[str, ...], list[Path]]:
        """By the last parts of their paths. A whole path comes after an empty part."""
        tails: dict[tuple[str, ...], list[Path]] = {}
        for photo in files_under(self._folder, CLASS_SUFFIXES):
            *folders, _ = ("", *map(folded, photo.relative_to(self._folder).parts))
            for name in (folded(photo.name), folded(photo.stem)):
                for start in range(len(folders) + 1):
                    tails.setdefault((*folders[start:], name), []).append(photo)
        return tails

    def find(self, cell: str, split: SplitName | None) -> Path | None:
        parts = _parts(folded(cell[-4096:]))
        if not parts:
            return None
        # It may give less of the path than there is, or more, as on the machine where it was made.
        tails = [("", *parts), parts, *(("", *parts[start:]) for start in range(1, len(parts)))]
        found = next(filter(None, map(self._by_tail.get, tails)), [])
        if len(found) > 1:
            found = [photo for photo in found if self.split_of(photo, "") == split] or found
        if len(found) > 1:
            found = [photo for photo in found if photo.name == _parts(cell)[-1]]
        return found[0] if len(found) == 1 else None

    def split_of(self, photo: Path | None, cell: str) -> SplitName | None:
        folders = photo.relative_to(self._folder).parts[:-1] if photo else _parts(cell)[:-1]
        return split_named(folders[0]) if folders else None


def _parts(cell: str) -> tuple[str, ...]:
    return tuple(part for part in re.split(r"[/\\]", cell) if part not in ("", ".", ".."))[-64:]
