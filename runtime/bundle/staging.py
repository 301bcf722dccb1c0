"""Changing a model folder or a bundle so that readers see the old state or the new, never a mix."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mote_edge.runtime.bundle.store import MANIFEST, Format, Json, file_fault, manifest_id
from mote_edge.runtime.errors import MoteError


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Be a folder's only writer. A folder made here is taken away again if it stays empty."""
    if folder.exists() and not folder.is_dir():
        raise MoteError(f"{folder} is a file. Give the name of a folder.")
    made = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with _descriptor(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MoteError(f"another command is writing to {folder}. Wait for it to finish.") from None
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
        self.path = folder / ".staging"

    def __enter__(self) -> Staging:
        shutil.rmtree(self.path, ignore_errors=True)  # what a killed writer left
        self.path.mkdir()
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def add(self, role: str, suffix: str, data: bytes) -> str:
        """Stage a file, and return the name that its content gives it."""
        digest = hashlib.sha256(data).hexdigest()
        name = f"{role}-{digest[:16]}{suffix}"
        _write_durably(self.path / name, data)
        self._files[name] = {"sha256": digest, "bytes": len(data)}
        return name

    def describe(self, content: Json, kept_files: Json | None = None) -> Json:
        """Stage the manifest, which lists the staged files and those kept from before."""
        manifest = {"format": self._kind.name, "version": self._kind.version, "id": None, **content}
        manifest["files"] = {**(kept_files or {}), **self._files}
        manifest["id"] = manifest_id(manifest)
        _write_durably(self.path / MANIFEST, json.dumps(manifest, indent=1, ensure_ascii=False).encode())
        return manifest

    def commit(self) -> None:
        """Move the files in, and then the manifest. Sound files that are there already stay as they are."""
        for name, entry in self._files.items():
            if file_fault(self._folder, name, entry):
                (self.path / name).replace(self._folder / name)
        with _descriptor(self._folder) as descriptor:
            os.fsync(descriptor)
            (self.path / MANIFEST).replace(self._folder / MANIFEST)
            os.fsync(descriptor)


@contextmanager
def _descriptor(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_durably(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
