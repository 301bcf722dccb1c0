"""Changing a model folder or a bundle so that readers see the old state or the new, never a mix."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mote_edge.runtime.package.manifest import MANIFEST, Format, chunks_of, file_fault, manifest_id
from mote_edge.runtime.system.arrays import pack_arrays
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.files import locked, sync
from mote_edge.runtime.system.types import Arrays, Json

_STAGING = ".staging"


@contextmanager
def writing(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Be a folder's only writer. A folder made here is taken away again if it stays empty."""
    if folder.exists() and not folder.is_dir():
        raise MoteError(f"{folder} is a file. Give the name of a folder.")
    made = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if made:
        sync(folder.parent)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder, wait=wait))
        except BlockingIOError:
            raise MoteError(f"another command is writing to {folder}. Wait for it to finish.") from None
        shutil.rmtree(folder / _STAGING, ignore_errors=True)  # what a killed writer left
        try:
            yield
        finally:
            if made:
                with suppress(OSError):
                    folder.rmdir()


class Staging:
    """New files and a new manifest, kept aside until `commit`. Use it inside `writing`."""

    def __init__(self, folder: Path, kind: Format) -> None:
        self._folder, self._kind = folder, kind
        self._files: Json = {}
        self.path = folder / _STAGING

    def __enter__(self) -> Staging:
        shutil.rmtree(self.path, ignore_errors=True)
        self.path.mkdir()
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def add(self, role: str, suffix: str, data: bytes | bytearray | memoryview) -> str:
        """Stage a file, and return the name that its content gives it."""
        digest = hashlib.sha256(data).hexdigest()
        name, entry = f"{role}-{digest[:16]}{suffix}", {"sha256": digest, "bytes": len(data)}
        if name not in self._files and not self.reuse(name, entry):
            write_durably(self.path / name, [data])
        self._files[name] = entry
        return name

    def add_arrays(self, role: str, arrays: Arrays) -> str:
        return self.add(role, ".npz", pack_arrays(arrays))

    def reuse(self, name: str, entry: Json) -> bool:
        """Stage the folder's own file of this name, if it has an intact one."""
        if file_fault(self._folder, name, entry):
            return False
        link_or_copy(self._folder / name, self.path / name)
        return True

    def keep(self, name: str, entry: Json) -> bool:
        """List the folder's own file of this name too, if it has an intact one."""
        if name in self._files or self.reuse(name, entry):
            self._files[name] = entry
        return name in self._files

    def describe(self, content: Json, kept_files: Json | None = None) -> Json:
        """Stage the manifest, which lists the staged files and those kept from before."""
        manifest = {"format": self._kind.name, "version": self._kind.version, "id": None, **content}
        manifest["files"] = dict(sorted({**(kept_files or {}), **self._files}.items()))
        manifest["id"] = manifest_id(manifest)
        self.adopt(manifest)
        return manifest

    def adopt(self, manifest: Json) -> None:
        """Stage a manifest that is complete already."""
        write_durably(self.path / MANIFEST, [encode_manifest(manifest)])

    def copy(self, source: Path, manifest: Json) -> None:
        """Stage another folder's state. Open the staged one to check it."""
        for name, entry in manifest["files"].items():
            if not self.reuse(name, entry):
                write_durably(self.path / name, chunks_of(source / name))
        self.adopt(manifest)

    def commit(self) -> None:
        """Move the files in, and then the manifest."""
        for path in sorted(self.path.iterdir()):
            if path.name != MANIFEST:
                path.replace(self._folder / path.name)  # which does nothing to two links to one file
        sync(self._folder)
        (self.path / MANIFEST).replace(self._folder / MANIFEST)
        sync(self._folder)


def encode_manifest(manifest: Json) -> bytes:
    return json.dumps(manifest, indent=1, ensure_ascii=False).encode(errors="backslashreplace")


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # FAT and some network drives have no links
        write_durably(target, chunks_of(source))


def write_durably(path: Path, chunks: Iterable[bytes | bytearray | memoryview]) -> None:
    path.unlink(missing_ok=True)  # it may be a link to a file that is in use
    with path.open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
        file.flush()
        os.fsync(file.fileno())
