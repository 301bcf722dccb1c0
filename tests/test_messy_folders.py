"""One folder as a colleague hands it over, through training, evaluation and streaming."""

import unicodedata

import cv2
import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image

from mote_edge import read_image
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.data.resizing import resize_and_crop
from mote_edge.train.compute import Compute
from mote_edge.train.data.augmentation import Augmentation
from mote_edge.train.data.loading import Loader, View
from tests.conftest import must
from tests.miniatures import picture, write_classes, write_photo
from tests.scenes import write_clip

NAMES = {"red": "café, 茶", "green": "=SUM(A1)", "blue": '<b>a"b'}
BROKEN = ["half.jpg", "empty.jpg", "text.jpg", "huge.png"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("from a phone")
    red, green, blue = (folder / unicodedata.normalize("NFD", name) for name in NAMES.values())
    for seed, name in enumerate(["a.JPG", "b, é.jpeg", "c.jfif", "day 2/d.webp"]):
        write_photo(red / name, picture("red", seed))
    write_photo(green / "16 bits.png", picture("green").astype(np.uint16) << 8)
    pillow_heif.from_pillow(Image.fromarray(picture("green", 1)[..., ::-1])).save(green / "IMG_1.HEIC")
    write_clip(blue / "IMG_2.MOV", [picture("blue")] * 3)
    whole, huge = (red / "a.JPG").read_bytes(), bytearray((green / "16 bits.png").read_bytes())
    huge[16:24] = (30_000).to_bytes(4, "big") * 2
    for name, data in zip(BROKEN, [whole[: len(whole) // 2], b"", b"text", huge], strict=True):
        (red / name).write_bytes(data)
    for place in (folder, red):
        for name in ("__MACOSX/a.jpg", ".ipynb_checkpoints/a.jpg", "._a.jpg"):
            write_photo(place / name, picture("pink"))
        for name in (".DS_Store", "Thumbs.db", "README.md", "._IMG_2.MOV"):
            (place / name).write_text("clutter")
    return folder


@pytest.fixture(scope="module")
def learned(tmp_path_factory, folder, backbone):
    model, bundle = tmp_path_factory.mktemp("model"), tmp_path_factory.mktemp("bundle")
    must("train", "add", folder, "--model", model, "--backbone", backbone, "--epochs", 1)
    must("export", "build", "--model", model, "--bundle", bundle)
    return bundle


def assert_broken_files_are_reported(messages):
    assert [messages.count(name) for name in BROKEN] == [1] * len(BROKEN)
    assert "skipped 4 unreadable photos" in messages


def test_training_names_the_broken_files_before_it_starts(cli, folder, backbone, tmp_path):
    result = cli("train", "add", folder, "--model", tmp_path / "model", "--backbone", backbone, "--size", 33)
    result.refused("--size")
    assert_broken_files_are_reported(result.err)


def test_evaluation(cli, folder, learned):
    result = cli("eval", folder, "--bundle", learned, "--json")
    (record,) = result.records
    counts = {name: each["images"] for name, each in record["per_class"].items()}
    assert (counts, record["accuracy"]) == (dict(zip(NAMES.values(), (4, 2, 1), strict=True)), 1)
    assert (record["skipped"], record["not_learned"]) == (4, [])
    assert_broken_files_are_reported(result.err)


@pytest.mark.parametrize("command", [("classify",), ("stream", "--source")])
def test_labelling(cli, folder, learned, command):
    result = cli(*command, folder, "--bundle", learned, "--json")
    best = [record["top"][0]["label"] for record in result.records if "top" in record]
    assert best == [NAMES["green"]] * 2 + [NAMES["red"]] * 4
    assert_broken_files_are_reported(result.err)


@pytest.mark.parametrize("splits", [("train", "test"), ("Train", "val"), ("training", "testing"), ("train",)])
def test_splits_are_never_classes(cli, bundle, tmp_path, splits):
    for split in splits:
        write_classes(tmp_path / "set" / split, ["red", "blue"], photos=1)
    (record,) = cli("eval", tmp_path / "set", "--bundle", bundle, "--json").records
    assert (sorted(record["per_class"]), record["images"]) == (["blue", "red"], 2)


def test_an_empty_class_is_named(cli, bundle, tmp_path):
    (write_classes(tmp_path / "set", ["red"]) / "blue").mkdir()
    cli("train", "add", tmp_path / "set", "--model", tmp_path / "model").refused("no readable photo for blue")
    assert "no readable photo of blue" in cli("eval", tmp_path / "set", "--bundle", bundle).err


@pytest.mark.parametrize(("name", "height"), [("a.png", 1080), ("a.roi.png", 1080), ("a.roi.png", 100)])
def test_fine_stripes_alias_neither_in_training_nor_on_the_device(tmp_path, name, height):
    stripes = np.zeros((height, 1920, 3), np.uint8)
    stripes[:, ::2] = 255
    photo = write_photo(tmp_path / name, stripes)
    plain, augmented = training_pixels(photo)
    np.testing.assert_array_equal(plain, resize_and_crop(read_image(photo), 224, 0.875))
    assert np.abs(np.stack([plain, augmented]).astype(int) - 128).max() < 30


@pytest.mark.parametrize("height", [60, 800])
def test_every_view_of_a_region_reaches_both_of_its_ends(tmp_path, height):
    thirds = np.array([[(0, 0, 255), (0, 255, 0), (255, 0, 0)]], np.uint8)
    region = cv2.resize(thirds, (3 * height, height), interpolation=cv2.INTER_NEAREST)
    for view in training_pixels(write_photo(tmp_path / "a.roi.png", region)):
        assert set(view[112, [0, 112, -1]].argmax(axis=1)) == {0, 1, 2}


def training_pixels(photo):
    views = [View(photo), View(photo, 1, Augmentation(0.8))]
    preprocessing = Preprocessing(224, 0.875, (0.5,) * 3, (0.5,) * 3)
    return next(Loader(preprocessing, Compute(torch.device("cpu"))).batches(views)).numpy()
