"""What OpenCV does not tell of a picture: its size and depth, a cut, and some ways up."""

import io
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image


class Header(NamedTuple):
    pixels: int = 0
    cut_short: bool = False
    """OpenCV 4.8, which JetPack brings, decodes half a JPEG as if it were whole."""
    orientation: int | None = None
    """EXIF's number, for the formats that OpenCV does not always put upright."""
    reducible: bool = False
    """Whether it can be decoded at half its size in a quarter of the memory."""
    deep: bool = False
    """Whether its values may end elsewhere than at 255."""
    white: int | None = None
    """The decoded value of white, where the file states it."""
    transparent: bool = False


_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "JPEG2000", "PPM")
_PPM_WHITE = re.compile(rb"P([2356])\s+\d+\s+\d+\s+(\d+)")


def read_header(data: bytes) -> Header:
    """A header that Pillow cannot read tells nothing, and leaves the file to the decoder."""
    Image.init()
    for name in _FORMATS:
        # Not `Image.open`, whose limit on pixels is the whole process's, and below a phone camera's.
        with suppress(Exception):  # each format fails in its own way
            reader, accepts = Image.OPEN[name]
            if accepts and accepts(data[:16]):
                return _describe(reader(io.BytesIO(data), ""), data)
    if data[12:16] == b"IHDR":  # libpng forgives damaged chunks that Pillow does not
        return Header(int.from_bytes(data[16:20], "big") * int.from_bytes(data[20:24], "big"))
    return Header(deep=data.startswith((b"II", b"MM")))  # Pillow reads no TIFF of coloured floats


def _describe(image: Image.Image, data: bytes) -> Header:
    header = Header(
        image.width * image.height,
        transparent=image.format in ("PNG", "WEBP") and image.has_transparency_data,
    )
    if image.format in ("JPEG", "MPO"):  # the main picture's scan is where Pillow stopped reading
        cut_short = data.find(b"\xff\xd9", image.fp.tell()) < 0  # type: ignore[attr-defined]
        return header._replace(cut_short=cut_short, reducible=not image.info.get("progressive"))
    if image.format in ("WEBP", "AVIF"):
        return header._replace(orientation=image.getexif().get(ExifTags.Base.Orientation))
    if image.format == "TIFF":
        bits = int(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 1)))
        return header._replace(deep=bits > 8, white=65535 if 8 < bits < 16 else None)  # OpenCV widens those
    if image.format == "PPM" and (match := _PPM_WHITE.match(re.sub(rb"#.*", b"", data[:4096]))):
        white = int(match[2])  # OpenCV scales only the text formats, and only up to 255
        deep = white > 255 or (white < 255 and match[1] in b"56")
        return header._replace(deep=deep, white=white if white < 65535 else None)
    if image.format == "PNG":
        return header._replace(deep=data[24] == 16)
    return header
