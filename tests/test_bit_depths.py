"""Pictures of more than 8 bits, as industrial cameras and scientific programs save them."""

from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from mote_edge.runtime.data.images import decode_image, read_image
from mote_edge.runtime.stream.sources.live import LiveSource
from mote_edge.runtime.stream.sources.photos import PhotoSource
from mote_edge.runtime.stream.sources.settings import SourceSettings
from tests.scenes import scene

COLOUR = scene(0, 30, 40)
GREY = cv2.cvtColor(COLOUR, cv2.COLOR_BGR2GRAY)
BRIGHT = np.where(GREY.max() == GREY, 255, GREY).astype(np.uint8)
"""With clipped highlights."""


def deep(picture, white, dtype=np.uint16):
    scaled = picture * (white / 255)
    return (scaled if np.dtype(dtype).kind == "f" else scaled.round()).astype(dtype)


def saved(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), picture, [cv2.IMWRITE_TIFF_COMPRESSION, 1] * (path.suffix == ".tif"))
    return path


def assert_same(read, picture):
    assert (read.dtype, read.shape) == (np.uint8, (*picture.shape[:2], 3))
    assert np.abs(read.astype(int) - np.atleast_3d(picture)).max() <= 1


@pytest.mark.parametrize("picture", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("ending", "white", "dtype"),
    [
        *((ending, white, np.uint16) for ending in ("png", "tif") for white in (1023, 4095, 65535)),
        *(("tif", white, np.float32) for white in (1, 255, 4095, 65535)),
        ("tif", 1, np.float64),
        ("tif", 4095, np.int16),
    ],
)
def test_a_deep_file_reads_as_the_8_bit_one(tmp_path, picture, ending, white, dtype):
    assert_same(read_image(saved(tmp_path / "own" / f"a.{ending}", deep(picture, white, dtype))), picture)


@pytest.mark.parametrize("white", [127, 1023, 4095, 16383])
def test_a_pgm_is_scaled_by_the_maximum_that_it_states_however_dark_it_is(white):
    values = deep(GREY // 8, white, ">u2" if white > 255 else "u1")
    head = f"\n# by a camera\n40 30\n{white}\n".encode()
    text = " ".join(map(str, values.ravel())).encode()
    for data in (b"P5" + head + values.tobytes(), b"P2" + head + text + b"\n"):
        assert_same(decode_image(data, Path("a.pgm")), GREY // 8)


def test_what_is_no_number_in_a_float_tiff_does_not_set_the_scale(tmp_path):
    values, wanted = deep(GREY, 1, np.float32), GREY.copy()
    values[0, :4], wanted[0, :4] = (np.nan, np.inf, -0.2, 1.3), (0, 255, 0, 255)
    assert_same(read_image(saved(tmp_path / "a.tif", values)), wanted)


def test_a_deep_picture_is_put_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(deep(GREY, 4095)).save(tmp_path / "a.png", exif=exif)
    assert_same(read_image(tmp_path / "a.png"), np.rot90(GREY, -1))


@pytest.mark.parametrize("white", [4095, 65535])
def test_a_dark_picture_has_the_scale_of_its_folder_and_a_dark_class_that_of_the_others(tmp_path, white):
    pictures = {"day/1.png": GREY // 20, "day/2.png": GREY, "night/1.png": GREY // 30}
    for name, picture in pictures.items():
        saved(tmp_path / name, deep(picture, white) + (picture > 0))
    for frame, picture in zip(PhotoSource(tmp_path).frames(), pictures.values(), strict=True):
        assert_same(frame.picture, picture)
        assert_same(read_image(frame.file), picture)


def test_other_cameras_keep_their_own_scales(tmp_path):
    cameras = {"a/1.png": (BRIGHT, 1023), "b/1.png": (BRIGHT, 65535), "b/small.png": (GREY[:20], 4095)}
    paths = [saved(tmp_path / name, deep(*camera)) for name, camera in cameras.items()]
    for path, (picture, _) in zip(paths, cameras.values(), strict=True):
        assert_same(read_image(path), picture)


@pytest.mark.parametrize(("picture", "white"), [(GREY // 5, 65000), (GREY // 17, 65535), (GREY // 17, 65280)])
def test_a_lone_dark_16_bit_picture_stays_dark(tmp_path, picture, white):
    assert_same(read_image(saved(tmp_path / "own" / "a.png", deep(picture, white))), picture)


FILM = [
    (GREY, 4095),
    (GREY // 8, 4095),
    (BRIGHT, 1023),
    (GREY // 2, 1023),
    (GREY, 65535),
    (GREY // 20, 65000),
]
"""A camera whose mode is changed twice."""


def test_uploads_and_snapshots_keep_the_scale_of_the_last_of_their_size():
    for picture, white in FILM:
        data = cv2.imencode(".png", deep(picture[:, :37], white))[1].tobytes()
        assert_same(decode_image(data, Path("the picture")), picture[:, :37])


def test_so_do_the_frames_of_a_pipeline_that_ends_in_16_bits():
    frames = ((True, deep(*each)) for each in FILM)
    capture = SimpleNamespace(isOpened=lambda: True, read=frames.__next__, get=lambda _: 0, release=lambda: 0)
    source = LiveSource(SourceSettings("aravissrc ! appsink"), SimpleNamespace(open=lambda: capture))
    for frame, (picture, _) in zip(islice(source.frames(), len(FILM)), FILM, strict=True):
        assert_same(frame.picture, picture)
