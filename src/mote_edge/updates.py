"""The public functions that carry a bundle to a device. None of them needs torch."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from mote_edge.export import packing
from mote_edge.runtime.package import install as installing

log = logging.getLogger(__name__)

_Place = str | os.PathLike[str]


def pack_update(old: _Place | None, new: _Place, out: _Place) -> int:
    """Write to `out` what differs between two bundles, or all of `new`. Give the file's size in bytes."""
    return packing.pack_update(None if old is None else Path(old), Path(new), Path(out)).bytes


def install(
    updates: _Place | Sequence[_Place],
    bundle: _Place = "mote-bundle",
    *,
    trust: _Place | Sequence[_Place] | None = (),
) -> str:
    """Apply updates, or a whole bundle's folder, to `bundle`. Give the id that it then has.

    With public keys' files in `trust`, only a bundle signed for one of them is accepted.
    """
    return installing.install(_paths(updates), Path(bundle), _keys(trust)).bundle.id


def rollback(bundle: _Place = "mote-bundle", *, trust: _Place | Sequence[_Place] | None = ()) -> str:
    """Return to the bundle before the last `install`, and give its id."""
    return installing.rollback(Path(bundle), _keys(trust)).bundle.id


def _paths(places: _Place | Sequence[_Place]) -> list[Path]:
    return [Path(places)] if isinstance(places, str | os.PathLike) else list(map(Path, places))


def _keys(trust: _Place | Sequence[_Place] | None) -> list[Path]:
    """An empty list has always meant no check, so it is not refused. But its caller is likely to want one."""
    keys = [] if trust is None else _paths(trust)
    if not keys and trust not in (None, ()):
        log.warning(
            "trust lists no key, so no signature is checked. Give a key, or None to accept any bundle"
        )
    return keys
