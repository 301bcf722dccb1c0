"""Reading and writing image files."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mote_edge.runtime.data.bit_depths import RunningWhite, White, brightest, to_8_bits, white_of
from mote_edge.runtime.data.image_headers import Header, read_header
from mote_edge.runtime.data.listing import files_in, folders_in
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
_SURVEYED_PIXELS = 300_000_000
_SURVEYED_FILES = (16, 1000)
"""How much of a folder is decoded to find its white: so many pixels, within these numbers of files."""
_SENT = RunningWhite()
"""For pictures that lie in no folder: uploads and snapshots."""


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
    return decode_image(data, file, partial(_white_beside, file) if file.suffix else _SENT.level)


def decode_image(data: bytes, file: Path, white: Callable[[NDArray[Any]], float] = _SENT.level) -> Picture:
    """Read a photo from its bytes. `file` is only its name. `white` scales one of more than 8 bits."""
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
    if picture.dtype != np.uint8 or (header.deep and header.white):
        picture = to_8_bits(picture, header.white or white(picture))
    if picture.ndim == 2:
        picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    if header.transparent and (picture == picture[0, 0]).all():
        picture = _drawn_in_transparency(picture, data)
    marked = file.stem.lower().endswith(WHOLE_MARK) or data.startswith(_WHOLE_COMMENT, _JFIF_END)
    return picture.view(Whole) if marked else picture


def _decode(data: bytes, header: Header) -> Picture | None:
    orientation = header.orientation
    flags = cv2.IMREAD_REDUCED_COLOR_2 if header.pixels > MOST_PIXELS else cv2.IMREAD_COLOR
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR if header.deep else flags
    flags |= cv2.IMREAD_IGNORE_ORIENTATION if orientation else 0
    picture = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if picture is None or orientation not in _TURNS:
        return picture
    quarters, step = _TURNS[orientation]
    return np.ascontiguousarray(np.rot90(picture, quarters)[:, ::step])


def _drawn_in_transparency(picture: Picture, data: bytes) -> Picture:
    """Show a picture of one colour, whose shape is all in its transparency, on white or on black."""
    whole = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if whole is None or whole.shape != (*picture.shape[:2], 4) or not whole[..., 3].any():
        return picture
    shades = np.linspace(255 * (picture[0, 0].mean() < 128), picture[0, 0], 256).round().astype(np.uint8)
    return np.asarray(shades[whole[..., 3].astype(int) >> 8 * (whole.itemsize - 1)])


def _white_beside(file: Path, picture: NDArray[Any]) -> float:
    """Judge white by the pictures of the same size in a file's folder, which one camera will have taken.

    If none of those reaches it, the folder may be a dark class, and the folders beside it count too.
    """
    white, folder = white_of(picture), file.absolute().parent
    like = file.suffix.lower(), picture.dtype.name, picture.shape
    with suppress(OSError, MoteError):
        white = max(white, _survey(folder, folder.stat().st_mtime_ns, *like))
        if not white.reached:
            white = max(white, _survey(folder.parent, folder.parent.stat().st_mtime_ns, *like, below=True))
    return white.level


@lru_cache(maxsize=1024)
def _survey(
    folder: Path, changed: int, suffix: str, dtype: str, shape: tuple[int, ...], below: bool = False
) -> White:
    """Give the white of a sample of a folder's pictures, or its sub-folders'. `changed` is for the cache."""
    files, pixels = [], shape[0] * shape[1]
    for each in folders_in(folder)[: _SURVEYED_FILES[1]] if below else [folder]:
        with suppress(MoteError):
            files += files_in(each, {suffix})
    most = int(np.clip(_SURVEYED_PIXELS // pixels, *_SURVEYED_FILES))

    def whites() -> Iterator[White]:
        for file in files[:: len(files) // most + 1]:
            with suppress(OSError, cv2.error):
                if file.is_file() and file.stat().st_size < 32 * pixels + (1 << 20):
                    header = read_header(data := file.read_bytes())
                    alike = header.deep and not header.white and header.pixels in (0, pixels)
                    picture = _decode(data, header) if alike else None
                    if picture is not None and (picture.dtype.name, picture.shape) == (dtype, shape):
                        yield white_of(picture)

    return brightest(whites())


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


def kept_picture(jpeg: bytes | None) -> Picture | None:
    """Decode a picture that a device has kept. None if it is missing or damaged."""
    with suppress(UnreadableImageError):
        return decode_image(jpeg, Path("a kept picture")) if jpeg else None
    return None


def as_jpeg(picture: Picture, quality: int = 95) -> bytes:
    """Encode a picture with little loss. A `Whole` is read back as one."""
    every_colour = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444] * (quality == 100)
    done, data = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality, *every_colour])
    if not done:
        raise MoteError(f"a picture of {picture.shape[1]} x {picture.shape[0]} pixels does not fit a JPEG.")
    return (
        data[:_JFIF_END].tobytes() + _WHOLE_COMMENT * isinstance(picture, Whole) + data[_JFIF_END:].tobytes()
    )
