"""Reading a folder that is a manifest and the immutable, content-addressed files that it lists."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mote_edge.runtime.errors import MoteError

MANIFEST = "manifest.json"
Json = dict[str, Any]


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
        return MoteError(f"the {self.noun} in {folder} is damaged: {cause}. {self.if_damaged}")

    @contextmanager
    def parsing(self, folder: Path) -> Iterator[None]:
        """Report contents of the wrong shape as damage."""
        try:
            yield
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise self.damaged(folder, f"{MANIFEST} does not describe a {self.noun} ({error!r})") from error


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def manifest_id(manifest: Json) -> str:
    """Hash all of a manifest but its id. As it lists each file's hash, this covers the whole folder."""
    content = {key: value for key, value in manifest.items() if key != "id"}
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def read_manifest(folder: Path, kind: Format) -> Json:
    """Read a folder's manifest, having checked it and every file that it lists."""
    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise MoteError(f"no {kind.noun} in {folder}: {cause}. {kind.if_missing}")
    try:
        manifest: Json = json.loads((folder / MANIFEST).read_bytes())
    except ValueError as error:
        raise kind.damaged(folder, f"{MANIFEST} is not JSON") from error
    with kind.parsing(folder):
        if manifest["format"] != kind.name:
            raise MoteError(f"{folder} holds a {manifest['format']}, not a {kind.noun}. {kind.if_missing}")
        if manifest["version"] > kind.version:
            raise MoteError(
                f"the {kind.noun} in {folder} has format version {manifest['version']}, and this "
                f"mote-edge reads up to version {kind.version}. Upgrade mote-edge."
            )
        if manifest["id"] != manifest_id(manifest):
            raise kind.damaged(folder, f"{MANIFEST} does not match its checksum")
        for name, entry in manifest["files"].items():
            if fault := file_fault(folder, name, entry):
                raise kind.damaged(folder, f"{name} {fault}")
    return manifest


def file_fault(folder: Path, name: str, entry: Json) -> str | None:
    """Say what is wrong with a listed file, if anything."""
    path = folder / name
    if path.name != name:
        return "lies outside the folder"
    if not path.is_file():
        return "is missing"
    if path.stat().st_size != entry["bytes"]:
        return f"has {path.stat().st_size} bytes instead of {entry['bytes']}"
    return None if sha256_of(path) == entry["sha256"] else "does not match its checksum"
