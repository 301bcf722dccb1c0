from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from mote_edge import read_image
from mote_edge.runtime.data import folders
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.data.resizing import resize_and_crop
from mote_edge.train.compute import Compute
from mote_edge.train.data import cache, loading
from mote_edge.train.data.augmentation import Augmentation
from mote_edge.train.data.loading import Loader, View
from tests.miniatures import write_photo
from tests.scenes import scene

PREPROCESSING = Preprocessing(112, 0.875, (0.5,) * 3, (0.5,) * 3)
CROP = Augmentation(0.3)


@pytest.fixture
def decoded(monkeypatch):
    times = Counter()
    for module in (loading, folders):
        monkeypatch.setattr(module, "read_image", lambda path: times.update([path]) or read_image(path))
    return times


def large(path, seed=0):
    return write_photo(path, scene(seed, 900, 1200))


def pixels(views, workers=0):
    compute = Compute(torch.device("cpu"), 2, workers=workers)
    return torch.cat(list(Loader(PREPROCESSING, compute).batches(views))).numpy()


def on_the_device(path):
    return resize_and_crop(read_image(path), PREPROCESSING.size, PREPROCESSING.crop_fraction)


def test_twelve_megapixels_are_decoded_once_and_prototypes_see_the_devices_pixels(tmp_path, decoded):
    photo = write_photo(tmp_path / "a.jpg", scene(0, 3000, 4000))
    first, again, _, plain = pixels([View(photo, seed, CROP) for seed in (1, 1, 2, None)])
    assert decoded == {photo: 1}
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(plain, on_the_device(photo))


def test_more_epochs_decode_no_more(cli, backbone, tmp_path, decoded):
    photos = [large(tmp_path / "photos" / "ab"[seed % 2] / f"{seed}.jpg", seed) for seed in range(4)]
    flags = "--model", tmp_path / "model", "--backbone", backbone, "--experts", "full", "--epochs", 6
    assert cli("train", "add", tmp_path / "photos", *flags).status == 0
    assert all(2 <= decoded[photo] <= 3 for photo in photos)  # the check, plain views and augmented ones


def test_a_small_photo_is_augmented_as_it_is(tmp_path):
    photo = write_photo(tmp_path / "a.png", scene(0, 720, 1280))
    expected = [CROP.apply(read_image(photo), PREPROCESSING.size, 1), on_the_device(photo)]
    np.testing.assert_array_equal(pixels([View(photo, 1, CROP), View(photo)]), expected)


def test_a_photo_that_was_replaced_is_read_again(tmp_path):
    photo = large(tmp_path / "a.jpg")
    pixels([View(photo)])
    large(tmp_path / "b.jpg", seed=1).replace(photo)
    np.testing.assert_array_equal(pixels([View(photo)])[0], on_the_device(photo))


@pytest.mark.parametrize("fault", ["little room", "full disk"])
def test_a_cache_that_cannot_hold_them_changes_no_pixel(tmp_path, monkeypatch, decoded, fault):
    photos = [large(tmp_path / f"{seed}.jpg", seed) for seed in range(3)]
    views = [View(photo, seed, CROP) for seed in (1, None, 2) for photo in photos]
    expected = pixels(views)
    decoded.clear()
    if fault == "little room":
        monkeypatch.setattr(cache, "MOST_BYTES", 50_000)
    else:
        monkeypatch.setattr(cache.tempfile, "TemporaryFile", lambda: Path("/dev/full").open("wb"))  # noqa: SIM115
    np.testing.assert_array_equal(pixels(views, workers=2), expected)
    assert decoded.total() > len(photos)
