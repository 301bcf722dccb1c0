"""The local layer: what a device was taught, kept beside its bundle's files and apart from them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Literal

from mote_edge.runtime.data.names import clean_name
from mote_edge.runtime.package.manifest import MANIFEST, Format, file_fault, manifest_id, read_manifest_alone
from mote_edge.runtime.package.staging import Staging, writing
from mote_edge.runtime.system.arrays import read_arrays
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays, Json
from mote_edge.runtime.system.wording import some

LAYER = Format(
    noun="layer",
    version=1,
    if_missing="Teach the device with `mote-edge teach`.",
    if_damaged="Restore that folder from a copy, or delete it and teach again.",
)
LAYER_FOLDER = ".taught"
OTHER = "\0other"
"""In place of a class's name, for pictures that show none of the classes. No class can have it."""
MOST_BATCHES = 20_000
MOST_PICTURES = 5000
MOST_UNDOS = 100
_LONGEST_NAME = 255
_KEPT_SPACES = 2
"""Rows in the present bundle's features, and in those that a rollback would bring back."""
_OWN_FILE = re.compile(r"(rows|objects|picture|space)-[0-9a-f]{16}\.(npz|jpg)")


@dataclass(frozen=True)
class Batch:
    """Some photos of one class that were taught together. What was learned from them never changes."""

    id: str
    """A hash of the photos, and of the class's name at the time."""
    name: str
    class_id: int
    """Unless the bundle has a class of this name."""
    photos: int
    background: bool = False
    objects: str | None = None
    """The file of a batch that teaches where its class's things are. Such a batch has no rows."""


@dataclass(frozen=True)
class LayerChange:
    """One step, with just enough to take it back."""

    action: Literal["teach", "forget", "rename"]
    names: tuple[str, ...]
    added: tuple[Batch, ...] = ()
    removed: tuple[Batch, ...] = ()
    hidden: tuple[str, ...] = ()
    renamed: dict[str, str] = field(default_factory=dict)
    """Both as they were before."""

    @classmethod
    def from_json(cls, entry: Json) -> LayerChange:
        added, removed = (tuple(Batch(**each) for each in entry[key]) for key in ("added", "removed"))
        return cls(
            entry["action"], tuple(entry["names"]), added, removed, tuple(entry["hidden"]), entry["renamed"]
        )

    def __str__(self) -> str:
        names = ["other things" if name == OTHER else name for name in self.names]
        return f"{self.action} {' to '.join(names) if self.action == 'rename' else some(names)}"


@dataclass(frozen=True)
class Layer:
    """One state of the layer. Classes are known by name, so that it fits any bundle."""

    folder: Path
    batches: tuple[Batch, ...] = ()
    hidden: tuple[str, ...] = ()
    """The bundle's classes that were forgotten."""
    renamed: dict[str, str] = field(default_factory=dict)
    """This device's names for the bundle's classes."""
    rows: dict[str, dict[str, str]] = field(default_factory=dict)
    """For the file that describes each feature space, newest last: each batch's file of rows."""
    pictures: dict[str, list[str]] = field(default_factory=dict)
    """Each batch's kept pictures, oldest batch first."""
    keeps_pictures: bool = True
    history: tuple[LayerChange, ...] = ()
    files: Json = field(default_factory=dict)
    id: str = ""

    @classmethod
    def open(cls, folder: Path) -> Layer:
        """Read the manifest, or give an empty layer. Files are checked as they are read."""
        if not (folder / MANIFEST).exists():
            return cls(folder)
        manifest = read_manifest_alone(folder, LAYER)
        with LAYER.parsing(folder):
            return cls(
                folder,
                batches=tuple(Batch(**each) for each in manifest["batches"]),
                hidden=tuple(manifest["hidden"]),
                history=tuple(map(LayerChange.from_json, manifest["history"])),
                **{
                    key: manifest[key]
                    for key in ("renamed", "rows", "pictures", "keeps_pictures", "files", "id")
                },
            )

    def path(self, name: str) -> Path:
        if fault := file_fault(self.folder, name, self.files[name]):
            raise LAYER.damaged(self.folder, f"{name} {fault}")
        return self.folder / name

    def arrays(self, name: str) -> Arrays:
        return read_arrays(self.path(name))

    def changed(
        self,
        action: Literal["teach", "forget", "rename"],
        names: Sequence[str],
        added: Sequence[Batch] = (),
        removed: Sequence[Batch] = (),
    ) -> Layer:
        """Give the state after a step, not yet committed. Change `hidden` and `renamed` on the result."""
        change = LayerChange(action, tuple(names), tuple(added), tuple(removed), self.hidden, self.renamed)
        if len(batches := self._swapped(removed, added)) > MOST_BATCHES:
            raise MoteError(
                f"a device holds at most {MOST_BATCHES:,} batches of photos. Move them into a model with "
                "`export taught` and `train merge`, install its bundle, and forget the taught classes."
            )
        return replace(self, batches=batches, history=(*self.history, change)[-MOST_UNDOS:])

    def undone(self) -> Layer:
        if not self.history:
            raise MoteError(f"nothing was taught or forgotten in {self.folder.parent} that can be undone.")
        *history, last = self.history
        batches = self._swapped(last.added, last.removed)
        return replace(
            self, batches=batches, hidden=last.hidden, renamed=last.renamed, history=tuple(history)
        )

    def _swapped(self, removed: Sequence[Batch], added: Sequence[Batch]) -> tuple[Batch, ...]:
        return tuple(
            sorted(({*self.batches} - {*removed}) | {*added}, key=lambda batch: (batch.name, batch.id))
        )

    def with_rows(self, space: str, rows: dict[str, str]) -> Layer:
        others = {key: files for key, files in self.rows.items() if key != space}
        return replace(self, rows={**others, space: self.rows.get(space, {}) | rows})

    def commit(self, staging: Staging) -> None:
        """Make this state the folder's, and delete the files that it does not need. Call it in `changing`."""
        remembered = {batch.id: batch for change in self.history for batch in change.removed}
        remembered |= {batch.id: batch for batch in self.batches}
        pictures = _bounded(self.pictures, remembered) if self.keeps_pictures else {}
        rows, kept = {}, Counter[str]()
        for space, files in reversed(self.rows.items()):
            kept.update(files.keys())
            if files := {
                key: file for key, file in files.items() if key in remembered and kept[key] <= _KEPT_SPACES
            }:
                rows[space] = files
        state = replace(self, rows=dict(reversed(rows.items())), pictures=pictures, files={})
        needed = {*rows, *chain(*pictures.values(), *(files.values() for files in rows.values()))}
        needed |= {batch.objects for batch in remembered.values() if batch.objects}
        content = {key: value for key, value in asdict(state).items() if key not in ("folder", "files", "id")}
        manifest = staging.describe(content, self.files)
        manifest["files"] = {name: manifest["files"][name] for name in sorted(needed)}
        staging.adopt(manifest | {"id": manifest_id(manifest)})
        staging.commit()
        for path in self.folder.iterdir():
            if path.name not in needed and _OWN_FILE.fullmatch(path.name):
                path.unlink()


@contextmanager
def changing(folder: Path) -> Iterator[tuple[Layer, Staging]]:
    """Open a layer as its only writer, after any other."""
    folder.mkdir(exist_ok=True)
    with writing(folder, wait=True), Staging(folder, LAYER) as staging:
        yield Layer.open(folder), staging


def _bounded(pictures: dict[str, list[str]], batches: dict[str, Batch]) -> dict[str, list[str]]:
    """Past the limit, the classes with the most pictures give up their oldest."""
    seen, ranked = Counter[str](), []
    for key in reversed([key for key in pictures if key in batches]):
        for file in pictures[key]:
            seen[batches[key].name] += 1
            ranked.append((seen[batches[key].name], key, file))
    kept = {(key, file) for _, key, file in sorted(ranked)[:MOST_PICTURES]}
    left = {key: [file for file in files if (key, file) in kept] for key, files in pictures.items()}
    return {key: files for key, files in left.items() if files}


def class_name(text: str) -> str:
    name = clean_name(text).strip()
    if not 0 < len(name.encode()) <= _LONGEST_NAME:
        raise MoteError(
            f"a class's name has 1 to {_LONGEST_NAME} bytes, and this one has {len(name.encode()):,}."
        )
    return name
