"""The public functions that carry a bundle to a device. None of them needs torch."""

import os
from collections.abc import Sequence
from pathlib import Path

from mote_edge.first_bundle import ensure_bundle_for
from mote_edge.runtime.device import backup, sharing
from mote_edge.runtime.package import install as installing
from mote_edge.runtime.package.taught_file import TaughtFile, is_taught_file
from mote_edge.runtime.system.errors import MoteError

_Place = str | os.PathLike[str]


def pack_update(old: _Place | None, new: _Place, out: _Place) -> int:
    """Write to `out` what differs between two bundles, or all of `new`. Give the file's size in bytes."""
    return sharing.pack_with_taught(None if old is None else Path(old), Path(new), Path(out))[0].bytes


def install(
    updates: _Place | Sequence[_Place],
    bundle: _Place = "mote-bundle",
    *,
    trust: _Place | Sequence[_Place] | None = None,
) -> str:
    """Apply updates, a whole bundle's folder or taught files to `bundle`. Give the id that it then has.

    With public keys' files in `trust`, only a bundle signed for one of them is accepted.
    """
    return install_files(_paths(updates), Path(bundle), _keys(trust)).bundle.id


def rollback(bundle: _Place = "mote-bundle", *, trust: _Place | Sequence[_Place] | None = None) -> str:
    """Return to the bundle before the last `install`, and give its id."""
    return installing.rollback(Path(bundle), _keys(trust)).bundle.id


def restore(
    file: _Place, bundle: _Place = "mote-bundle", *, trust: _Place | Sequence[_Place] | None = None
) -> None:
    """Make `bundle` the device that a backup was made of."""
    backup.restore(Path(file), Path(bundle), _keys(trust))


def install_files(paths: Sequence[Path], folder: Path, trust: Sequence[Path]) -> sharing.Arrived:
    """A device that is given only taught files gets a bundle for them, if it has none."""
    if paths and not trust and all(map(is_taught_file, paths)):
        ensure_bundle_for(folder, TaughtFile.read(paths[0]))
    return sharing.install(paths, folder, trust)


def _paths(places: _Place | Sequence[_Place]) -> list[Path]:
    return [Path(places)] if isinstance(places, str | os.PathLike) else list(map(Path, places))


def _keys(trust: _Place | Sequence[_Place] | None) -> list[Path]:
    """Only None means no check. An empty list is likely a search for keys that found none."""
    if trust is None:
        return []
    if not (keys := _paths(trust)):
        raise MoteError("trust lists no key. Give at least one, or None to accept any bundle.")
    return keys
