"""Packing what one bundle has and another lacks into an update. It needs no torch."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from mote_edge.runtime.package.bundle import BUNDLE, Bundle, refuse_as_output
from mote_edge.runtime.package.manifest import LARGEST_MANIFEST, MANIFEST, file_fault, parse_manifest
from mote_edge.runtime.package.staging import encode_manifest
from mote_edge.runtime.package.update import EXTRAS, INDEX, UPDATE, Piece
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.files import replacing
from mote_edge.runtime.system.types import Json

_BLOCK = 1 << 16
_Runs = list[tuple[str, Piece]]
"""A file cut into pieces, each with its SHA-256."""


@dataclass(frozen=True)
class Packed:
    base: Bundle | None
    bundle: Bundle
    bytes: int


def pack_update(old: Path | None, new: Path, out: Path, extras: Mapping[str, Path] | None = None) -> Packed:
    """`old` is a bundle's folder, or just its manifest. With None, the update holds the whole bundle.

    `extras` are files that go along, by their names in the update.
    """
    refuse_as_output(out, "week-2.update")
    bundle, base = Bundle.open(new), None if old is None else _open_base(old)
    names = [name for name in bundle.manifest["files"] if not base or name not in base.manifest["files"]]
    pieces = {name: _pieces(name, bundle, base) for name in names}
    index = {
        "format": UPDATE.name,
        "version": UPDATE.version,
        "base": base and base.manifest["id"],
        "pieces": {name: [piece._asdict() for piece in listed] for name, listed in pieces.items()},
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as partial:
        _write(partial, index, bundle, pieces, extras or {})
    return Packed(base, bundle, out.stat().st_size)


def _open_base(path: Path) -> Bundle:
    if not path.is_file():
        return Bundle.open(path)
    if zipfile.is_zipfile(path):
        raise MoteError(
            f"{path} is an update or an archive, not a bundle. "
            f"Give --from the folder of the bundle that the device has, or its {MANIFEST}."
        )
    with path.open("rb") as file:
        return Bundle.described(path.parent, parse_manifest(file.read(LARGEST_MANIFEST + 1), path, BUNDLE))


def _pieces(name: str, bundle: Bundle, base: Bundle | None) -> list[Piece]:
    """Find what the base has of a new file: the experts' slices, and the backbone's unchanged blocks.

    The backbone's file is the same for any tasks, but another processor may round a few weights otherwise.
    """
    for role, cut in (("adapters", _slices), ("backbone", _blocks)):
        if base and base.manifest[role] and name.startswith(role):
            known = dict(reversed(cut(base)))
            return _joined([known.get(digest, piece._replace(file=None)) for digest, piece in cut(bundle)])
    return [Piece(None, 0, bundle.manifest["files"][name]["bytes"])]


def _slices(bundle: Bundle) -> _Runs:
    bank = bundle.manifest["adapters"]
    return [(each["sha256"], Piece(bank["file"], each["offset"], each["bytes"])) for each in bank["slices"]]


def _blocks(bundle: Bundle) -> _Runs:
    name = bundle.manifest["backbone"]["file"]
    if file_fault(bundle.folder, name, bundle.manifest["files"][name]):
        return []  # only its manifest was given
    with (bundle.folder / name).open("rb") as file:
        return [
            (hashlib.sha256(block).hexdigest(), Piece(name, index * _BLOCK, len(block)))
            for index, block in enumerate(iter(lambda: file.read(_BLOCK), b""))
        ]


def _joined(pieces: list[Piece]) -> list[Piece]:
    joined = pieces[:1]
    for piece in pieces[1:]:
        last = joined[-1]
        if (piece.file, piece.offset) == (last.file, last.offset + last.bytes):
            joined[-1] = last._replace(bytes=last.bytes + piece.bytes)
        else:
            joined.append(piece)
    return joined


def _write(
    file: Path, index: Json, bundle: Bundle, pieces: dict[str, list[Piece]], extras: Mapping[str, Path]
) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(INDEX), json.dumps(index))
        archive.writestr(_member(MANIFEST), encode_manifest(bundle.manifest))
        for name, listed in pieces.items():
            with archive.open(_member(name), "w", force_zip64=True) as member:
                _copy([piece for piece in listed if piece.file is None], bundle.folder / name, member)
        for name, path in extras.items():
            with archive.open(_member(name), "w", force_zip64=True) as member:
                _copy([Piece(None, 0, path.stat().st_size)], path, member)


def _copy(pieces: list[Piece], path: Path, member: IO[bytes]) -> None:
    with path.open("rb") as source:
        for piece in pieces:
            source.seek(piece.offset)
            for start in range(0, piece.bytes, _BLOCK):
                member.write(source.read(min(_BLOCK, piece.bytes - start)))


def _member(name: str) -> zipfile.ZipInfo:
    """It has no date, so the same two bundles give the same file. Weights hardly shrink, and take long."""
    member = zipfile.ZipInfo(name)
    member.compress_type = (
        zipfile.ZIP_STORED if name.startswith(("backbone", *EXTRAS)) else zipfile.ZIP_DEFLATED
    )
    member.external_attr = 0o644 << 16
    return member
