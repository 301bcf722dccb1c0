import unicodedata

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from mote_edge import MoteError, read_image
from mote_edge.runtime.data.folders import find_classes, find_photos
from mote_edge.runtime.data.resizing import Whole, resize_and_crop
from tests.conftest import process
from tests.miniatures import picture, write_classes, write_photo


def test_the_crop_is_central_and_red_comes_first():
    frame = np.zeros((100, 300, 3), np.uint8)
    frame[25:75, 125:175, 2] = 255
    assert (resize_and_crop(frame, 10, 0.5) == (255, 0, 0)).all()


def test_fine_stripes_do_not_alias():
    frame = np.zeros((1080, 1920, 3), np.uint8)
    frame[:, ::2] = 255
    assert np.abs(resize_and_crop(frame, 224, 0.875).astype(int) - 128).max() < 30


@pytest.mark.parametrize("side", [895, 896, 945, 1891, 3583])
@pytest.mark.parametrize("whole", [False, True])
def test_a_large_frame_gives_the_mean_of_each_pixels_area(side, whole):
    shapes = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
    frame = cv2.resize(shapes, (side + 301 * whole, side), interpolation=cv2.INTER_CUBIC)
    means = cv2.resize(frame, (224, 224), interpolation=cv2.INTER_AREA)[..., ::-1]
    pixels = resize_and_crop(frame.view(Whole) if whole else frame, 224, 1.0)
    assert np.abs(pixels.astype(int) - means).mean() < 3


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (500, 2)])
def test_any_shape_fits(shape):
    assert (resize_and_crop(np.full((*shape, 3), 7, np.uint8), 32, 0.875) == np.full((32, 32, 3), 7)).all()


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # turn clockwise to view
    stored = Image.new("RGB", (40, 20))
    stored.paste((255, 0, 0), (0, 0, 20, 20))
    stored.save(tmp_path / "a.jpg", exif=exif)
    upright = read_image(tmp_path / "a.jpg")
    assert upright.shape == (40, 20, 3)
    assert upright[5, 10, 2] > 240 > 20 > upright[35, 10, 2]


def test_sixteen_bit_grey(tmp_path):
    assert (read_image(write_photo(tmp_path / "a.png", np.full((4, 4), 0x4040, np.uint16))) == 0x40).all()


def test_heic(tmp_path):
    pillow_heif.from_pillow(Image.new("RGB", (64, 64), (200, 100, 0))).save(tmp_path / "a.HEIC")
    renamed = (tmp_path / "a.HEIC").rename(tmp_path / "a.jpg")
    np.testing.assert_allclose(read_image(renamed)[9, 9], (0, 100, 200), atol=6)


@pytest.mark.parametrize("name", ["a.jpg", "a.heic"])
@pytest.mark.parametrize(
    "data", [b"", b"text", cv2.imencode(".jpg", picture("red"))[1].tobytes()[:1200]], ids=len
)
def test_unreadable_files_are_named(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(MoteError, match=name):
        read_image(tmp_path / name)


def test_what_is_past_the_limits_is_not_decoded(tmp_path, bundle):
    with (tmp_path / "a.jpg").open("wb") as file:
        file.truncate(2**30 + 1)
    header = bytearray(cv2.imencode(".bmp", picture("red"))[1].tobytes())
    header[18:26] = (21_000).to_bytes(4, "little") * 2
    (tmp_path / "b.bmp").write_bytes(header)
    result = process("-m", "mote_edge", "classify", tmp_path, "--bundle", bundle)
    assert ("larger than 1 GiB" in result.err, "too many pixels" in result.err) == (True, True)


def test_clutter_is_neither_a_class_nor_a_photo(tmp_path):
    photos = [
        write_photo(tmp_path / "café, 茶" / name, picture("red")) for name in ("a.JPG", "b.jfif", "sub/c.png")
    ]
    for name in ("__MACOSX/a.jpg", ".ipynb_checkpoints/a.jpg", "café, 茶/._a.jpg", "beside.jpg"):
        write_photo(tmp_path / name, picture("red"))
    (tmp_path / "café, 茶" / "Thumbs.db").write_bytes(b"x")
    (tmp_path / "café, 茶" / "loop").symlink_to(".")
    assert find_classes(tmp_path) == {"café, 茶": photos}


def test_a_macs_spelling_is_the_same_class(tmp_path):
    for form in ("NFC", "NFD"):
        write_photo(tmp_path / unicodedata.normalize(form, "café") / f"{form}.png", picture("red"))
    assert {name: len(paths) for name, paths in find_classes(tmp_path).items()} == {"café": 2}


def test_one_class_may_be_called_train(tmp_path):
    write_photo(write_classes(tmp_path, ["red"]) / "train" / "a.png", picture("blue"))
    assert list(find_classes(tmp_path)) == ["red", "train"]


def test_frames_come_in_counting_order(tmp_path):
    paths = [write_photo(tmp_path / f"frame{index}.png", picture("red")) for index in (2, 10, 100)]
    assert find_photos(tmp_path) == paths


@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (255, 0)])
def test_a_drawing_that_is_all_in_its_transparency_is_not_lost(tmp_path, ink, paper):
    drawing, wanted = np.full((8, 8, 4), ink, np.uint8), np.full((8, 8, 3), paper)
    drawing[..., 3], wanted[2:5] = 0, ink
    drawing[2:5, :, 3] = 255
    assert np.array_equal(read_image(write_photo(tmp_path / "a.png", drawing)), wanted)
