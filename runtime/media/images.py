"""The one way to read a picture, and the one way to fit it to the backbone."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from mote_edge.runtime.media.image_headers import declared_pixels, is_cut_jpeg, missed_turn
from mote_edge.runtime.system.errors import MoteError, UnreadableImageError
from mote_edge.runtime.system.types import Picture, Pixels

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif"),
    *(".bmp", ".gif", ".tif", ".tiff", ".jp2", ".ppm", ".pgm", ".heic", ".heif", ".hif"),
}
LARGEST_FILE = 1 << 30
MOST_PIXELS = 400_000_000  # twice the largest phone camera
_HEIF_SIGNATURES = {b"ftyp" + brand for brand in (b"heic", b"heix", b"hevc", b"mif1", b"msf1")}
WHOLE_MARK = ".roi"
"""A photo whose name has this before its ending, as `1.roi.jpg` does, is read as a `Whole`."""
_WHOLE_COMMENT = b"\xff\xfe\x00\x0fmote-edge roi"  # the same mark inside a JPEG, which survives renaming
_JFIF_END = 20

if TYPE_CHECKING:
    _Array = np.ndarray[Any, np.dtype[Any]]
else:  # numpy 1.21 cannot subscript it
    _Array = np.ndarray


class Whole(_Array):
    """A region of interest: a picture that is squashed to the backbone's square, where others are cropped."""


def read_image(path: str | os.PathLike[str]) -> Picture:
    """Read a photo, upright, as 8-bit blue, green, red. Raises `MoteError` if it is no whole picture."""
    file = Path(path)
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise UnreadableImageError(f"cannot read {file}: it is larger than 1 GiB")
        data = file.read_bytes()
    except OSError as error:
        raise UnreadableImageError(f"cannot read {file}: {error.strerror}") from error
    if not data:
        raise UnreadableImageError(f"cannot read {file}: the file is empty")
    _check_size(file, declared_pixels(data))
    try:
        picture = _decode(data)
    except cv2.error as error:
        raise UnreadableImageError(f"cannot read {file}: it is damaged, or has too many pixels") from error
    if picture is None and data[4:12] in _HEIF_SIGNATURES:  # sharing often renames them to .jpg
        picture = _read_heif(file, data)
    if picture is None:
        raise UnreadableImageError(f"cannot read {file}: it is cut short, or is not a picture")
    marked = file.stem.lower().endswith(WHOLE_MARK) or data.startswith(_WHOLE_COMMENT, _JFIF_END)
    return picture.view(Whole) if marked else picture


def _decode(data: bytes) -> Picture | None:
    if is_cut_jpeg(data):
        return None
    turn = missed_turn(data)
    flags = cv2.IMREAD_COLOR | (cv2.IMREAD_IGNORE_ORIENTATION if turn else 0)
    picture = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if picture is None or turn is None:
        return picture
    return np.ascontiguousarray(np.rot90(picture, turn.quarters)[:, :: -1 if turn.mirror else 1])


def _read_heif(file: Path, data: bytes) -> Picture:
    try:
        import pillow_heif
    except ImportError as error:
        raise UnreadableImageError(f"cannot read {file}: HEIC needs `pip install pillow-heif`") from error
    try:
        undecoded = pillow_heif.open_heif(data)
        _check_size(file, undecoded.size[0] * undecoded.size[1])
        return np.array(undecoded.to_pillow().convert("RGB"))[..., ::-1].copy()
    except (ValueError, EOFError, SyntaxError, RuntimeError) as error:
        raise UnreadableImageError(f"cannot read {file}: it is cut short, or is not a picture") from error


def _check_size(file: Path, pixels: int) -> None:
    if pixels > MOST_PIXELS:
        raise UnreadableImageError(
            f"cannot read {file}: it has too many pixels ({pixels:,}, where the limit is {MOST_PIXELS:,})"
        )


def as_jpeg(picture: Picture) -> bytes:
    """Encode a picture with little loss. A `Whole` is read back as one."""
    done, data = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])
    if not done:
        raise MoteError(f"a picture of {picture.shape[1]} x {picture.shape[0]} pixels does not fit a JPEG.")
    return (
        data[:_JFIF_END].tobytes() + _WHOLE_COMMENT * isinstance(picture, Whole) + data[_JFIF_END:].tobytes()
    )


def shrink(picture: Picture, short_side: int) -> Picture:
    """Scale a picture down, if need be, and keep its shape."""
    height, width = picture.shape[:2]
    scale = short_side / min(height, width)
    if scale >= 1:
        return picture
    return cv2.resize(picture, (round(width * scale), round(height * scale)), interpolation=cv2.INTER_AREA)


def squash(picture: Picture, side: int) -> Picture:
    """Scale to a square. Shrinking comes first, as OpenCV aliases if the other side grows at once."""
    height, width = picture.shape[:2]
    shrunk = cv2.resize(picture, (min(width, side), min(height, side)), interpolation=cv2.INTER_AREA)
    return cv2.resize(shrunk, (side, side), interpolation=cv2.INTER_CUBIC)


def resize_and_crop(picture: Picture, size: int, crop_fraction: float) -> Pixels:
    """Cut the centre square, `crop_fraction` of the short side, and scale it to `size`. Squash a `Whole`."""
    if isinstance(picture, Whole):
        return resize(squash(_halved(picture, size), size), size)
    height, width = picture.shape[:2]
    side = max(1, round(min(height, width) * crop_fraction))
    top, left = (height - side) // 2, (width - side) // 2
    return resize(_halved(picture[top : top + side, left : left + side], size), size)


def _halved(picture: Picture, size: int) -> Picture:
    """OpenCV averages 2 x 2 pixels far faster than other areas. Below twice `size`, halving would blur."""
    while min(picture.shape[:2]) >= 4 * size:
        height, width = (side // 2 for side in picture.shape[:2])
        picture = cv2.resize(
            picture[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
        )
    return picture


def resize(picture: Picture, size: int) -> Pixels:
    """Scale a whole picture to a square of `size`."""
    # Only area averaging shrinks without aliasing; it is blocky when it enlarges.
    method = cv2.INTER_AREA if max(picture.shape[:2]) > size else cv2.INTER_CUBIC
    square = cv2.resize(picture, (size, size), interpolation=method)
    return np.asarray(cv2.cvtColor(square, cv2.COLOR_BGR2RGB), np.uint8)
