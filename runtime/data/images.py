"""Reading and writing image files."""

import os
import stat
from pathlib import Path

import cv2
import numpy as np

from mote_edge.runtime.data.image_headers import Header, read_header
from mote_edge.runtime.data.resizing import Whole
from mote_edge.runtime.system.errors import MoteError, UnreadableImageError
from mote_edge.runtime.system.types import Picture

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif"),
    *(".bmp", ".gif", ".tif", ".tiff", ".jp2", ".ppm", ".pgm", ".heic", ".heif", ".hif"),
}
LARGEST_FILE = 1 << 30
MOST_PIXELS = 128_000_000  # decoding takes about 6 bytes for each
MOST_JPEG_PIXELS = 400_000_000  # as a plain JPEG can be decoded at half its size
MOST_HEIF_PIXELS = 210_000_000  # the largest phone camera
_HEIF_SIGNATURES = {b"ftyp" + brand for brand in (b"heic", b"heix", b"hevc", b"mif1", b"msf1")}
WHOLE_MARK = ".roi"
"""A photo whose name has this before its ending, as `1.roi.jpg` does, is read as a `Whole`."""
_WHOLE_COMMENT = b"\xff\xfe\x00\x0fmote-edge roi"  # the same mark inside a JPEG, which survives renaming
_JFIF_END = 20
_TURNS = {2: (0, -1), 3: (2, 1), 4: (2, -1), 5: (3, -1), 6: (3, 1), 7: (1, -1), 8: (1, 1)}
"""For each EXIF orientation: quarter turns anticlockwise, and then -1 to mirror."""


def read_image(path: str | os.PathLike[str]) -> Picture:
    """Read a photo, upright, as 8-bit blue, green, red. Raises `MoteError` if it is no whole picture."""
    file = Path(path)
    try:
        status = file.stat()
        # A pipe with no ending is a shell's, such as /dev/stdin. One among photos has nobody to fill it.
        if not stat.S_ISREG(status.st_mode) and (file.suffix or not stat.S_ISFIFO(status.st_mode)):
            raise UnreadableImageError(f"cannot read {file}: it is a pipe, a device or a folder, not a file")
        if status.st_size > LARGEST_FILE:
            raise UnreadableImageError(f"cannot read {file}: it is larger than 1 GiB")
        data = file.read_bytes()
    except OSError as error:
        raise UnreadableImageError(f"cannot read {file}: {error.strerror}") from error
    return decode_image(data, file)


def decode_image(data: bytes, file: Path) -> Picture:
    """Read a photo from its bytes. `file` is only its name."""
    if not data:
        raise UnreadableImageError(f"cannot read {file}: the file is empty")
    header = read_header(data)
    _check_size(file, header.pixels, MOST_JPEG_PIXELS if header.reducible else MOST_PIXELS)
    try:
        picture = None if header.cut_short else _decode(data, header)
    except cv2.error as error:
        raise UnreadableImageError(f"cannot read {file}: it is damaged, or has too many pixels") from error
    if picture is None and data[4:12] in _HEIF_SIGNATURES:  # sharing often renames them to .jpg
        picture = _read_heif(file, data)
    if picture is None:
        raise UnreadableImageError(f"cannot read {file}: it is cut short, or is not a picture")
    marked = file.stem.lower().endswith(WHOLE_MARK) or data.startswith(_WHOLE_COMMENT, _JFIF_END)
    return picture.view(Whole) if marked else picture


def _decode(data: bytes, header: Header) -> Picture | None:
    orientation = header.orientation
    flags = cv2.IMREAD_REDUCED_COLOR_2 if header.pixels > MOST_PIXELS else cv2.IMREAD_COLOR
    flags |= cv2.IMREAD_IGNORE_ORIENTATION if orientation else 0
    picture = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if picture is None or orientation not in _TURNS:
        return picture
    quarters, step = _TURNS[orientation]
    return np.ascontiguousarray(np.rot90(picture, quarters)[:, ::step])


def _read_heif(file: Path, data: bytes) -> Picture:
    try:
        import pillow_heif
    except ImportError as error:
        raise UnreadableImageError(f"cannot read {file}: HEIC needs `pip install pillow-heif`") from error
    try:
        undecoded = pillow_heif.open_heif(data)
        _check_size(file, undecoded.size[0] * undecoded.size[1], MOST_HEIF_PIXELS)
        return np.array(undecoded.to_pillow().convert("RGB"))[..., ::-1].copy()
    except (ValueError, EOFError, SyntaxError, RuntimeError) as error:
        raise UnreadableImageError(f"cannot read {file}: it is cut short, or is not a picture") from error


def _check_size(file: Path, pixels: int, most: int) -> None:
    if pixels > most:
        raise UnreadableImageError(
            f"cannot read {file}: it has too many pixels ({pixels:,}, where the limit is {most:,})"
        )


def as_jpeg(picture: Picture) -> bytes:
    """Encode a picture with little loss. A `Whole` is read back as one."""
    done, data = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])
    if not done:
        raise MoteError(f"a picture of {picture.shape[1]} x {picture.shape[0]} pixels does not fit a JPEG.")
    return (
        data[:_JFIF_END].tobytes() + _WHOLE_COMMENT * isinstance(picture, Whole) + data[_JFIF_END:].tobytes()
    )
