"""What OpenCV does not tell of a picture: its size before it is decoded, a cut, and some ways up."""

from __future__ import annotations

import re
import struct
from contextlib import suppress
from typing import NamedTuple


class Turn(NamedTuple):
    quarters: int
    """Anticlockwise."""
    mirror: bool
    """Left to right, after turning."""


_JPEG_MARKER = re.compile(rb"\xff[^\x00\xff]")
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_NETPBM = re.compile(rb"P[1-6]" + rb"(?:\s|#[^\n]*\n)+(\d{1,12})" * 2)
_WIDTH, _HEIGHT, _ORIENTATION = 256, 257, 274
_EXIF_TURNS = {
    **{3: Turn(2, False), 6: Turn(3, False), 8: Turn(1, False)},
    **{2: Turn(0, True), 4: Turn(2, True), 5: Turn(3, True), 7: Turn(1, True)},
}
_DAMAGE = (struct.error, KeyError, OverflowError)
_TIFF_NUMBERS = {3: "H", 4: "I", 16: "Q"}


def declared_pixels(data: bytes) -> int:
    """Give the number of pixels that a file's header declares, or 0 where it is not found.

    WebP and AVIF are left out, as their decoders stop at 16,384 pixels squared.
    """
    try:
        first, second = _sides(data)
    except _DAMAGE:
        return 0
    return abs(first * second)


def is_cut_jpeg(data: bytes) -> bool:
    """OpenCV 4.8, which JetPack brings, decodes half a JPEG as if it were whole."""
    return data.startswith(b"\xff\xd8") and data.find(b"\xff\xd9", _jpeg_frame(data)) < 0


def missed_turn(data: bytes) -> Turn | None:
    """Tell how to put a WebP or an AVIF upright. OpenCV does so for some WebPs only."""
    with suppress(*_DAMAGE):
        if data[8:12] == b"WEBP":
            return _webp_turn(data)
        if data[4:11] == b"ftypavi":
            return _avif_turn(data)
    return None


def _sides(data: bytes) -> tuple[int, ...]:
    if data.startswith(b"\xff\xd8"):
        return struct.unpack_from(">HH", data, _jpeg_frame(data) + 3)
    if data.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8"):
        return struct.unpack_from("<HH", data, 6)
    if data.startswith(b"BM"):
        return struct.unpack_from("<HH" if data[14:15] == b"\x0c" else "<ii", data, 18)
    if data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        tags = _tiff_tags(data)
        return tags[_WIDTH], tags[_HEIGHT]
    if data[4:8] == b"jP  " and (box := data.find(b"ihdr")) > 0:
        return struct.unpack_from(">II", data, box + 4)
    if numbers := _NETPBM.match(data):
        return int(numbers[1]), int(numbers[2])
    return 0, 0


def _jpeg_frame(data: bytes) -> int:
    """Find the frame header segment by segment, as EXIF holds a thumbnail with one of its own."""
    at = 2
    while marker := _JPEG_MARKER.search(data, at):
        at = marker.end()
        if marker[0][1] in _JPEG_FRAMES:
            return at
        at += int.from_bytes(data[at : at + 2], "big")
    return len(data)


def _tiff_tags(data: bytes) -> dict[int, int]:
    """Read the first directory's whole numbers."""
    order = "<" if data.startswith(b"II") else ">"
    header, count, entry = ("8xQ", "Q", "HH8x8s") if b"+" in data[2:4] else ("4xI", "H", "HH4x4s")
    (start,) = struct.unpack_from(order + header, data)
    (entries,) = struct.unpack_from(order + count, data, start)
    start, step = start + struct.calcsize(order + count), struct.calcsize(order + entry)
    rows = struct.iter_unpack(order + entry, data[start : start + step * min(entries, 0xFFFF)])
    return {
        tag: struct.unpack_from(order + _TIFF_NUMBERS[kind], value)[0]
        for tag, kind, value in rows
        if kind in _TIFF_NUMBERS
    }


def _webp_turn(data: bytes) -> Turn | None:
    at = 12
    while True:
        name, length = struct.unpack_from("<4sI", data, at)
        if name == b"EXIF":
            exif = data[at + 8 : at + 8 + length].removeprefix(b"Exif\0\0")
            return _EXIF_TURNS.get(_tiff_tags(exif)[_ORIENTATION])
        if not length:
            return None
        at += 8 + length + length % 2


def _avif_turn(data: bytes) -> Turn | None:
    start = data.find(b"ipco")  # the box of the pictures' properties
    properties = data[start : start + int.from_bytes(data[start - 4 : start], "big")]
    rotation, mirror = (re.search(rb"(?s)\0\0\0\x09%b(.)" % box, properties) for box in (b"irot", b"imir"))
    quarters = rotation[1][0] % 4 if rotation else 0
    if mirror:  # 0 is top to bottom, which is half a turn from left to right
        return Turn(quarters + (0 if mirror[1][0] % 2 else 2), True)
    return Turn(quarters, False) if quarters else None
