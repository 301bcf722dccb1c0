"""The one way to read a picture, and the one way to fit it to the backbone."""

from __future__ import annotations

import os
from pathlib import Path

import cv2
import numpy as np

from mote_edge.runtime.arrays import Picture, Pixels
from mote_edge.runtime.errors import UnreadableImageError

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif"),
    *(".bmp", ".gif", ".tif", ".tiff", ".jp2", ".ppm", ".pgm", ".heic", ".heif"),
}
LARGEST_FILE = 1 << 30
_HEIF_SIGNATURES = {b"ftyp" + brand for brand in (b"heic", b"heix", b"hevc", b"mif1", b"msf1")}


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
    try:
        picture = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    except cv2.error as error:
        raise UnreadableImageError(f"cannot read {file}: it is damaged, or has too many pixels") from error
    if picture is not None:
        return picture
    if data[4:12] in _HEIF_SIGNATURES:  # whatever it is called: sharing often renames them to .jpg
        return _read_heif(file)
    raise UnreadableImageError(f"cannot read {file}: it is cut short, or is not a picture")


def _read_heif(file: Path) -> Picture:
    try:
        import pillow_heif
    except ImportError as error:
        raise UnreadableImageError(f"cannot read {file}: HEIC needs `pip install pillow-heif`") from error
    try:
        return np.array(pillow_heif.open_heif(file).to_pillow().convert("RGB"))[..., ::-1].copy()
    except (ValueError, EOFError, SyntaxError, RuntimeError) as error:
        raise UnreadableImageError(f"cannot read {file}: it is cut short, or is not a picture") from error


def resize_and_crop(picture: Picture, size: int, crop_fraction: float) -> Pixels:
    """Cut the centre square, `crop_fraction` of the short side, and scale it to `size`."""
    height, width = picture.shape[:2]
    side = max(1, round(min(height, width) * crop_fraction))
    top, left = (height - side) // 2, (width - side) // 2
    return resize(picture[top : top + side, left : left + side], size)


def resize(picture: Picture, size: int) -> Pixels:
    """Scale a whole picture to a square of `size`."""
    # Only area averaging shrinks without aliasing; it is blocky when it enlarges.
    method = cv2.INTER_AREA if max(picture.shape[:2]) > size else cv2.INTER_CUBIC
    square = cv2.resize(picture, (size, size), interpolation=method)
    return np.asarray(cv2.cvtColor(square, cv2.COLOR_BGR2RGB), np.uint8)
