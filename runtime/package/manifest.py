"""Reading a folder that is a manifest and the immutable, content-addressed files that it lists."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from mote_edge.runtime.system.errors import DamagedError, MoteError
from mote_edge.runtime.system.types import Json

MANIFEST = "manifest.json"
LARGEST_MANIFEST = 64 * 10**6
_T = TypeVar("_T")


@dataclass(frozen=True)
class Format:
    """A kind of folder, and what to tell a user whose folder is missing or damaged."""

    noun: str
    version: int
    if_missing: str
    if_damaged: str

    @property
    def name(self) -> str:
        return f"mote-edge {self.noun}"

    def damaged(self, folder: Path, cause: str) -> MoteError:
        return DamagedError(f"the {self.noun} in {folder} is damaged: {cause}. {self.if_damaged}")

    def check(self, header: Json, place: Path) -> None:
        """Refuse another format, or a later version of this one."""
        if header["format"] != self.name:
            raise MoteError(f"{place} holds a {header['format']}, not a {self.noun}. {self.if_missing}")
        if header["version"] > self.version:
            raise MoteError(
                f"the {self.noun} in {place} has format version {header['version']}, and this "
                f"mote-edge reads up to version {self.version}. Upgrade mote-edge."
            )

    @contextmanager
    def parsing(self, folder: Path) -> Iterator[None]:
        """Report contents of the wrong shape as damage."""
        try:
            yield
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise self.damaged(folder, f"{MANIFEST} does not describe a {self.noun} ({error!r})") from error


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    for chunk in chunks_of(path):
        digest.update(chunk)
    return digest.hexdigest()


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk


def manifest_id(manifest: Json) -> str:
    """Hash all of a manifest but its id and signature. As it lists each file's hash, this covers them too."""
    content = {key: value for key, value in manifest.items() if key not in ("id", "signature")}
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def manifest_bytes(folder: Path) -> bytes | None:
    """Give a folder's manifest unchecked, cut just past the limit, or None if it has none."""
    if not (folder / MANIFEST).is_file():
        return None
    with (folder / MANIFEST).open("rb") as file:
        return file.read(min(os.fstat(file.fileno()).st_size, LARGEST_MANIFEST) + 1)


def consistently(folder: Path, read: Callable[[], _T]) -> _T:
    """Read a folder, and again if a writer committed meanwhile and took away the files being read."""
    while True:
        before = manifest_bytes(folder)
        try:
            return read()
        except (MoteError, OSError):
            if manifest_bytes(folder) == before:
                raise


def read_manifest(folder: Path, kind: Format) -> Json:
    """Read a folder's manifest, having checked it and every file that it lists."""

    def read() -> Json:
        manifest = read_manifest_alone(folder, kind)
        check_files(folder, kind, manifest)
        return manifest

    return consistently(folder, read)


def read_manifest_alone(folder: Path, kind: Format) -> Json:
    data = manifest_bytes(folder)
    if data is None:
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise DamagedError(f"no {kind.noun} in {folder}: {cause}. {kind.if_missing}")
    return parse_manifest(data, folder, kind)


def parse_manifest(data: bytes, place: Path, kind: Format) -> Json:
    if len(data) > LARGEST_MANIFEST:
        raise kind.damaged(place, f"{MANIFEST} is larger than {LARGEST_MANIFEST // 10**6} MB")
    try:
        manifest: Json = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise kind.damaged(place, f"{MANIFEST} is not JSON") from error
    with kind.parsing(place):
        kind.check(manifest, place)
        if manifest["id"] != manifest_id(manifest):
            raise kind.damaged(place, f"{MANIFEST} does not match its checksum")
    return manifest


def check_files(folder: Path, kind: Format, manifest: Json) -> None:
    with kind.parsing(folder):
        for find in (_size_fault, file_fault):  # a half-copied folder is refused before anything is hashed
            for name, entry in manifest["files"].items():
                if fault := find(folder, name, entry):
                    raise kind.damaged(folder, f"{name} {fault}")


def file_fault(folder: Path, name: str, entry: Json) -> str | None:
    """Say what is wrong with a listed file, if anything."""
    if fault := _size_fault(folder, name, entry):
        return fault
    return None if sha256_of(folder / name) == entry["sha256"] else "does not match its checksum"


def _size_fault(folder: Path, name: str, entry: Json) -> str | None:
    path = folder / name
    if path.name != name:
        return "lies outside the folder"
    if not path.is_file():
        return "is missing"
    size = path.stat().st_size
    return None if size == entry["bytes"] else f"has {size} bytes instead of {entry['bytes']}"
