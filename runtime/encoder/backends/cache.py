"""Engines, timing caches and the last bundles that passed, outside the bundle, which may be read-only."""

import hashlib
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from mote_edge.runtime.encoder.backends.runner import RunnerOptions
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.system.environment import cache_home

VARIABLE = "MOTE_EDGE_CACHE"
KEPT = 10
"""How many entries of each kind stay in the cache: enough for all five passes of two bundles."""
KEPT_BUNDLES = 8
"""How many watched bundles keep a copy here. Those used last stay."""

ENGINE, TIMING, WINNER = ".engine", ".timing", ".winner"
_PROVIDER, _PARTIAL, _BUNDLE = ".provider", ".partial", ".bundle"
_ENTRY = "[0-9a-f]" * 16
_ABANDONED_AFTER_S = 3600


def engine_key(bundle: BundleGraph, options: RunnerOptions, builder: str) -> str:
    """Name all that an engine depends on. `builder` is the TensorRT version and the GPU.

    Prototypes and class names are no part of an engine.
    """
    return key_of(f"{bundle.graph_id} {builder} batch {options.max_batch}")


def key_of(description: str) -> str:
    return _digest(description.encode())


class EngineCache:
    """Writes to the first folder in MOTE_EDGE_CACHE, a list like PATH, and reads from all."""

    def __init__(self) -> None:
        listed = [Path(name) for name in os.environ.get(VARIABLE, "").split(os.pathsep) if name]
        self._folders = listed or [cache_home() / "mote-edge"]
        self.folder = self._folders[0]

    def load(self, key: str, kind: str) -> tuple[Path, bytes] | None:
        """Give an entry that still matches the checksum in its name: TensorRT may crash on a damaged one."""
        for folder in self._folders:
            with suppress(OSError):
                for path in folder.glob(f"{key}-*{kind}"):
                    data = path.read_bytes()
                    if path.stem == f"{key}-{_digest(data)}":
                        _mark_used(path)
                        return path, data
        return None

    def store(self, key: str, kind: str, data: bytes) -> Path:
        """Write an entry whole or not at all, in place of any with its key."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{key}-{_digest(data)}{kind}"
        descriptor, partial = tempfile.mkstemp(_PARTIAL, key, self.folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fchmod(descriptor, 0o644)
                os.fsync(descriptor)
            Path(partial).replace(path)
        finally:
            Path(partial).unlink(missing_ok=True)
        for other in set(self.folder.glob(f"{key}-*{kind}")) - {path}:
            other.unlink(missing_ok=True)
        self._prune(kind, path)
        return path

    def provider_folder(self, key: str) -> Path:
        """Give a folder for ONNX Runtime's TensorRT provider, which writes its own files."""
        path = self.folder / f"{key}{_PROVIDER}"
        _mark_used(path)
        self._prune(_PROVIDER, path)
        return path

    def bundle_folder(self, watched: Path) -> Path:
        """Give the place for a watched folder's copy. A link keeps its place when it is pointed elsewhere."""
        path = self.folder / f"{_digest(os.fsencode(os.path.abspath(watched)))}{_BUNDLE}"  # noqa: PTH100
        _mark_used(path)
        with suppress(OSError):
            self._prune(_BUNDLE, path, KEPT_BUNDLES)
        return path

    def _prune(self, kind: str, in_use: Path, kept: int = KEPT) -> None:
        with suppress(FileNotFoundError):  # another process is pruning too
            others = set(self.folder.glob(f"{_ENTRY}*{kind}")) - {in_use}
            for path in sorted(others, key=lambda each: each.stat().st_mtime, reverse=True)[kept - 1 :]:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            for path in self.folder.glob(f"{_ENTRY}*{_PARTIAL}"):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_S:
                    path.unlink()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)
