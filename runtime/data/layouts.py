"""Telling how a data set is laid out: which splits it has, and where each one's labels come from."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mote_edge.runtime.data.archives import as_given, is_zip, unpacked
from mote_edge.runtime.data.label_tables import TABLE_SUFFIXES, Row
from mote_edge.runtime.data.labelled import CLASS_SUFFIXES, rows_of, tables_in
from mote_edge.runtime.data.listing import DEEPEST, files_in, files_under, folders_in, real
from mote_edge.runtime.data.names import SplitName, folded, split_named
from mote_edge.runtime.system.errors import MoteError

log = logging.getLogger(__name__)

_TEACHABLE_MACHINE = re.compile(r"(.+)-!-\d+\.\w+")


class Split(NamedTuple):
    place: Path
    """What `find_classes` can be given for it."""
    rows: Sequence[Row] = ()
    """With none, its folders are the classes."""
    name: SplitName | None = None
    """None if the data set has no splits."""
    every_row: Sequence[Row] = ()
    """With those of the other splits in its tables."""


def splits_of(path: Path, wanted: Sequence[SplitName]) -> Iterator[Split]:
    """Give those of the `wanted` splits that have labelled photos, in that order, or a set that has none."""
    if path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
        if not (rows := rows_of([path])):
            raise MoteError(f"{path} is no table of photos and labels. Give it a column for each of those.")
        yield from _splits_of_rows(path, rows, wanted)
        return
    root = top_folder(path)
    if not (folders := split_folders(root)):
        rows = _rows_for(root)
        yield from _splits_of_rows(root, rows, wanted) if rows else [Split(root)]
        return
    for name, folder in (
        (name, each) for name in wanted for each in folders if split_named(each.name) == name
    ):
        rows = _rows_for(folder)
        if any(row.labels for row in rows) or any(
            files_under(each, CLASS_SUFFIXES) for each in class_like(folder)
        ):
            yield Split(folder, rows, name, rows)


def top_folder(path: Path) -> Path:
    """Unpack a zip, and step through the folders that only wrap a data set."""
    folder = unpacked(path)
    if not folder.is_dir():
        fault = "is not a folder, a zip or a table of labels" if folder.exists() else "does not exist"
        raise MoteError(f"{path} {fault}. {layout_advice(path)}")
    for _ in range(DEEPEST):
        children = class_like(folder)
        if (
            len(children) != 1
            or files_in(folder, CLASS_SUFFIXES)
            or tables_in(folder)
            or split_folders(folder)
        ):
            break
        (child,) = children
        holds_classes = len(class_like(child)) > bool(files_in(child, CLASS_SUFFIXES))
        if not (split_folders(child) or _is_labelled(child) or (is_zip(path) and holds_classes)):
            break
        folder = child
    return folder


def layout_advice(path: Path) -> str:
    example = (Path(path.stem) if path.is_file() else path) / "<class>" / "photo.jpg"
    return f"Put each class's photos in a folder of its own, as {example}, or add a CSV of file and label."


def class_like(folder: Path) -> list[Path]:
    """List the sub-folders, less system ones, models, bundles and second names for one folder."""
    unique: dict[Path, Path] = {}
    for child in sorted(folders_in(folder), key=Path.is_symlink):
        if not (child / "manifest.json").exists() or files_under(child, CLASS_SUFFIXES):
            unique.setdefault(real(child), child)
    return sorted(unique.values())


def split_folders(folder: Path) -> list[Path]:
    """One class may well be called "train"; a split has company, or holds folders or a table."""
    splits = [child for child in class_like(folder) if split_named(child.name)]
    return splits if len(splits) > 1 or any(class_like(each) or _is_labelled(each) for each in splits) else []


def _is_labelled(folder: Path) -> bool:
    """Say whether an only folder, or one named as a split, has labels of its own."""
    rows = _listed_rows(folder)
    return any(row.photo for row in rows) and {each for row in rows for each in row.labels} != {folder.name}


def _splits_of_rows(place: Path, rows: list[Row], wanted: Sequence[SplitName]) -> Iterator[Split]:
    if len({row.split or "train" for row in rows}) == 1:
        yield Split(place, rows, None, rows)
        return
    for name in wanted:
        own = [row for row in rows if (row.split or "train") == name]
        if any(row.labels for row in own):
            yield Split(place, own, name, rows)


def _rows_for(folder: Path) -> list[Row]:
    """Give the rows that label a folder's photos, or none if its folders do."""
    children = (
        [child for child in class_like(folder) if files_under(child, CLASS_SUFFIXES)]
        if _may_have_rows(folder)
        else []
    )
    try:
        rows = _listed_rows(folder)
        if not rows and len(children) < 2 and split_named(folder.name):  # a table above may serve all splits
            above = rows_of(tables_in(folder.parent))
            own = split_named(folder.name)
            rows = [
                row for row in above if (row.photo.is_relative_to(folder) if row.photo else row.split == own)
            ]
            rows = [row._replace(split=None) for row in rows]
    except MoteError as error:
        if len(children) < 2:
            raise
        log.warning("the folders are taken as the classes: %s", as_given(error))
        return []
    return [] if _folders_are_classes(folder, children, rows) else rows


def _may_have_rows(folder: Path) -> bool:
    return bool(tables_in(folder) or (split_named(folder.name) and tables_in(folder.parent)))


def _listed_rows(folder: Path) -> list[Row]:
    """Read a folder's tables or, in a project of Teachable Machine, its files' names."""
    named = ((path, _TEACHABLE_MACHINE.fullmatch(path.name)) for path in files_in(folder, CLASS_SUFFIXES))
    return rows_of(tables_in(folder)) or [
        Row(str(folder), path.name, path, (match[1],)) for path, match in named if match
    ]


def _folders_are_classes(folder: Path, children: list[Path], rows: list[Row]) -> bool:
    """A table beside class folders may be an index of them, or some model's answers."""
    places = ((row.photo.relative_to(folder).parts, row.labels) for row in rows if row.photo and row.labels)
    pairs = {(parts[0] if len(parts) > 1 else "", labels[0]) for parts, labels in places}
    folders, labels = ({folded(pair[side]) for pair in pairs} for side in (0, 1))
    if not children or "" in folders:
        return False
    if not pairs:
        return len(children) > 1
    return bool(folders & labels) or 1 < len(folders) == len(labels) == len(pairs)
