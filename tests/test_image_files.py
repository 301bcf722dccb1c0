"""Files as cameras and editors save them, and files past the limit."""

import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from mote_edge import MoteError, read_image
from mote_edge.runtime.data import images
from mote_edge.runtime.data.folders import find_photos
from mote_edge.runtime.data.image_headers import read_header
from tests.scenes import scene, shared

FORMATS = [
    ("JPEG", {}),
    ("JPEG", {"progressive": True}),
    ("PNG", {}),
    ("GIF", {}),
    ("BMP", {}),
    ("TIFF", {}),
    ("TIFF", {"compression": "tiff_lzw"}),
    ("TIFF", {"big_tiff": True}),
    ("JPEG2000", {}),
    ("PPM", {}),
]


def encoded(form, settings, height=120, width=160):
    data = io.BytesIO()
    Image.fromarray(scene(0, height, width)).save(data, form, **settings)
    return data.getvalue()


def by_pillow(path):
    with Image.open(path) as image:
        if image.mode == "I;16":
            return (np.array(image) >> 8)[..., None].repeat(3, axis=2)
        return np.array(ImageOps.exif_transpose(image).convert("RGBA"))[..., 2::-1]


def distance(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


def test_eight_orientations_are_one_picture():
    upright, *others = map(read_image, find_photos(shared("image-files/exif")))
    assert len(others) == 7
    assert max(distance(upright, other) for other in others) < 5 < 20 < distance(upright, upright[:, ::-1])


@pytest.mark.parametrize("folder", ["pngsuite", "pillow"])
def test_each_depth_and_colour_model_reads_as_another_library_has_it(folder):
    files = sorted(path for path in shared(f"image-files/{folder}").iterdir() if path.suffix)
    assert sorted(find_photos(files[0].parent)) == files
    distances = {path.name: distance(read_image(path), by_pillow(path)) for path in files}
    assert {name: each for name, each in distances.items() if each > 2} == {}


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_each_orientation_is_applied_in_each_format(tmp_path, form):
    for orientation in range(1, 9):
        image = Image.fromarray(scene(0))
        exif = image.getexif()
        exif[0x0112] = orientation
        if form == "HEIF":
            pillow_heif.from_pillow(Image.fromarray(scene(0))).save(tmp_path / "a", exif=exif.tobytes())
        else:
            image.save(tmp_path / "a", form, exif=exif.tobytes())
        assert distance(read_image(tmp_path / "a"), np.array(ImageOps.exif_transpose(image))[..., ::-1]) < 10


def test_a_phones_heic_is_upright():
    arrow = read_image(shared("image-files/heic/arrow.heic"))  # stored on its side
    assert arrow.shape == (4032, 3024, 3)


@pytest.mark.parametrize(("form", "settings"), FORMATS)
def test_a_picture_past_the_limit_is_refused_without_decoding(tmp_path, monkeypatch, form, settings):
    (tmp_path / "a").write_bytes(encoded(form, settings))
    monkeypatch.setattr(images, "MOST_PIXELS", 120 * 160)
    assert read_image(tmp_path / "a").shape == (120, 160, 3)
    monkeypatch.setattr(images, "MOST_PIXELS", 120 * 160 - 1)
    monkeypatch.setattr(images, "MOST_JPEG_PIXELS", 120 * 160 - 1)
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(MoteError, match=r"too many pixels \(19,200"):
        read_image(tmp_path / "a")


def test_a_huge_jpeg_is_read_upright_at_half_its_size_unless_it_is_progressive(tmp_path, monkeypatch):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("plain", "progressive"):
        Image.fromarray(scene(0)).save(tmp_path / name, "JPEG", exif=exif, progressive=name == "progressive")
    monkeypatch.setattr(images, "MOST_PIXELS", 120 * 160 - 1)
    assert read_image(tmp_path / "plain").shape == (80, 60, 3)
    with pytest.raises(MoteError, match="too many pixels"):
        read_image(tmp_path / "progressive")


@pytest.mark.parametrize("damage", [0, 1])
def test_a_png_of_400_megapixels_is_refused(tmp_path, damage):
    data = bytearray(cv2.imencode(".png", scene(0))[1])
    data[16:24] = (20_000).to_bytes(4, "big") * 2
    data[29:33] = (zlib.crc32(data[12:29]) ^ damage).to_bytes(4, "big")
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(MoteError, match=r"400,000,000, where .* 128,000,000"):
        read_image(tmp_path / "a.png")


def test_a_heic_past_the_limit_is_refused_without_decoding(tmp_path, monkeypatch):
    pillow_heif.from_pillow(Image.fromarray(scene(0))).save(tmp_path / "a.heic")
    monkeypatch.setattr(images, "MOST_HEIF_PIXELS", 120 * 160 - 1)
    monkeypatch.delattr(pillow_heif.HeifFile, "to_pillow")
    with pytest.raises(MoteError, match="too many pixels"):
        read_image(tmp_path / "a.heic")


def test_a_jpegs_thumbnail_does_not_hide_its_size(tmp_path):
    jpeg, thumbnail = bytearray(encoded("JPEG", {})), b"Exif\0\0" + encoded("JPEG", {}, 8, 8)
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 20_000, 20_001)
    jpeg[2:2] = b"\xff\xe1" + struct.pack(">H", 2 + len(thumbnail)) + thumbnail
    (tmp_path / "a.jpg").write_bytes(jpeg)
    with pytest.raises(MoteError, match="400,020,000, where the limit is 400,000,000"):
        read_image(tmp_path / "a.jpg")


@given(
    st.sampled_from([*FORMATS, ("WEBP", {"exif": b"II*\0\x08\0\0\0\0\0"}), ("AVIF", {})]),
    st.integers(0, 200),
    st.binary(max_size=12),
    st.booleans(),
)
def test_a_damaged_header_raises_nothing(kind, at, damage, cut):
    data = encoded(*kind, 8, 8)
    damaged = data[:at] + damage + (b"" if cut else data[at + len(damage) :])
    header = read_header(damaged)
    assert (header.pixels >= 0, header.orientation) == (True, None)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_jpeg_is_known_without_the_decoder(progressive):
    whole = encoded("JPEG", {"progressive": progressive, "exif": b"Exif\0\0" + encoded("JPEG", {}, 8, 8)})
    assert not read_header(whole + b"a motion photo's video").cut_short
    assert all(
        read_header(whole[:end]).cut_short for end in range(whole.rindex(b"\xff\xda") + 16, len(whole), 7)
    )


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF"])
def test_half_a_file_is_refused_in_every_format(tmp_path, form):
    whole = tmp_path / "whole"
    if form == "HEIF":
        pillow_heif.from_pillow(Image.fromarray(scene(0))).save(whole)
    else:
        whole.write_bytes(encoded(form, {}))
    (tmp_path / "half").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    assert distance(read_image(whole), scene(0)[..., ::-1]) < 10
    with pytest.raises(MoteError, match="half: it is cut short"):
        read_image(tmp_path / "half")
