"""Reading an update: a zip file that holds a bundle's manifest, and the bytes that its base lacks."""

from __future__ import annotations

import hashlib
import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from mote_edge.runtime.package.bundle import BUNDLE, Bundle
from mote_edge.runtime.package.manifest import LARGEST_MANIFEST, MANIFEST, Format, parse_manifest
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json

UPDATE = Format(
    noun="update",
    version=2,
    if_missing="Make one with `mote-edge export update`.",
    if_damaged="Copy it again, or make it anew with `mote-edge export update`.",
)
INDEX = "update.json"
EXTRAS = TAUGHT_MEMBER, BACKUP_MEMBER, SETTINGS_MEMBER = "classes.taught", "examples.sqlite", "settings.toml"
"""The bundle's taught classes may go along. With its whole store of examples, the file is a backup."""
LARGEST_BUNDLE = 16 * 10**9


class Piece(NamedTuple):
    """A run of a new file's bytes."""

    file: str | None
    """The base's file that has them. None is the update's own member, named like the new file."""
    offset: int
    bytes: int


@dataclass(frozen=True)
class Update:
    path: Path
    base: str | None
    """The id of the bundle that it fits. None is a whole bundle, which fits any."""
    manifest: Json
    pieces: dict[str, list[Piece]]
    """Of each file that the base does not have."""
    extras: frozenset[str] = frozenset()

    @classmethod
    def open(cls, path: Path) -> Update:
        """Read an update's description, or take a bundle's folder as one. `content` checks the bytes."""
        if path.is_dir():
            manifest = Bundle.open(path).manifest
            whole = {name: [Piece(None, 0, entry["bytes"])] for name, entry in manifest["files"].items()}
            return cls(path, None, manifest, whole)
        if not path.is_file():
            raise MoteError(f"there is no file or folder {path}. Give an update, or a bundle's folder.")
        if path.name == MANIFEST:
            raise MoteError(f"{path} is one file of a bundle. Give the bundle's folder, or an update.")
        with _reading(path), zipfile.ZipFile(path) as archive:
            _check_members(path, archive)
            index = json.loads(archive.open(INDEX).read(LARGEST_MANIFEST))
            UPDATE.check(index, path)
            manifest = parse_manifest(archive.open(MANIFEST).read(LARGEST_MANIFEST + 1), path, BUNDLE)
            Bundle.described(path, manifest)
            pieces = {name: [Piece(**each) for each in listed] for name, listed in index["pieces"].items()}
            update = cls(path, index["base"], manifest, pieces, frozenset(archive.namelist()) & {*EXTRAS})
            update._check_sizes({member.filename: member.file_size for member in archive.infolist()})
        return update

    @property
    def target(self) -> str:
        return str(self.manifest["id"])

    def content(self, name: str, base_files: Mapping[str, Path]) -> Iterator[bytes]:
        """Put a new file together. The last step fails unless it matches its checksum."""
        digest = hashlib.sha256()
        with _reading(self.path), ExitStack() as stack:
            if self.path.is_dir():
                own: IO[bytes] = stack.enter_context((self.path / name).open("rb"))
            else:
                own = stack.enter_context(stack.enter_context(zipfile.ZipFile(self.path)).open(name))
            for piece in self.pieces[name]:
                with ExitStack() as other:
                    source = own
                    if piece.file is not None:
                        source = other.enter_context(base_files[piece.file].open("rb"))
                        source.seek(piece.offset)
                    for start in range(0, piece.bytes, 1 << 20):
                        chunk = source.read(min(1 << 20, piece.bytes - start))
                        digest.update(chunk)
                        yield chunk
        if digest.hexdigest() != self.manifest["files"][name]["sha256"]:
            raise UPDATE.damaged(self.path, f"{name} does not match its checksum")

    def extract(self, extra: str, target: Path) -> None:
        with _reading(self.path), zipfile.ZipFile(self.path) as archive:
            if archive.getinfo(extra).compress_type != zipfile.ZIP_STORED:  # and so could unpack to any size
                raise UPDATE.damaged(self.path, f"{extra} is compressed")
            with archive.open(extra) as member, target.open("wb") as file:
                shutil.copyfileobj(member, file)

    def _check_sizes(self, members: dict[str, int]) -> None:
        """Bound all that will be unpacked by what the manifest says, which is what a signature covers."""
        files = self.manifest["files"]
        if not isinstance(self.base, str | None):
            raise ValueError("its base is not an id")
        if unexpected := (set(members) - {INDEX, MANIFEST, *EXTRAS} | set(self.pieces)) - (
            set(files) & set(self.pieces)
        ):
            raise UPDATE.damaged(self.path, f"it holds {min(unexpected)!r}, which is no part of the bundle")
        if sum(abs(entry["bytes"]) for entry in files.values()) > LARGEST_BUNDLE:
            raise UPDATE.damaged(self.path, f"its bundle would be larger than {LARGEST_BUNDLE // 10**9} GB")
        for name, pieces in self.pieces.items():
            numbers = (number for piece in pieces for number in (piece.offset, piece.bytes))
            if not all(type(number) is int and 0 <= number <= LARGEST_BUNDLE for number in numbers):
                raise ValueError(f"{name} has a piece of no possible size")
            own = sum(piece.bytes for piece in pieces if piece.file is None)
            if members.get(name) != own or sum(piece.bytes for piece in pieces) != files[name]["bytes"]:
                raise UPDATE.damaged(self.path, f"{name} is missing or has the wrong size")


def _check_members(path: Path, archive: zipfile.ZipFile) -> None:
    names = archive.namelist()
    if outside := [name for name in names if name.startswith("/") or ".." in name.split("/")]:
        raise UPDATE.damaged(path, f"{outside[0]!r} lies outside the bundle's folder")
    if INDEX not in names:
        raise MoteError(
            f"{path} is not an update: it has no {INDEX}. If it is an archive of a bundle, unpack it and "
            f"install the folder. Otherwise: {UPDATE.if_missing}"
        )
    for member in archive.infolist():
        # zipfile cannot bound what the other methods unpack in one step.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UPDATE.damaged(path, f"{member.filename!r} is packed by an unknown method")
        if member.header_offset < 0:
            raise UPDATE.damaged(path, "bytes are missing from it")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UPDATE.damaged(path, f"it is cut short, changed, or no update at all ({error})") from error
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UPDATE.damaged(path, f"{INDEX} does not describe its contents ({error!r})") from error
