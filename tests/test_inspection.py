"""Teaching good parts, and rejecting those that are unlike them."""

import shutil

import cv2
import numpy as np
import pytest

from mote_edge import MoteError, read_image
from mote_edge.runtime.heads.inspect.bank import Bank, score_of
from mote_edge.runtime.heads.inspect.threshold import Threshold
from tests.conftest import must
from tests.miniatures import contents, write_photo
from tests.parts import STAIN, holds, plate, plates, write_plates
from tests.taught import opened, pictures_in

GOOD, BAD = plate("red", 100), plate("red", 100, STAIN)


@pytest.fixture
def folder(inspecting_bundle, tmp_path):
    return shutil.copytree(inspecting_bundle, tmp_path / "bundle")


@pytest.fixture
def device(folder):
    with opened(folder) as classifier:
        yield classifier


def figures(source):
    if not hasattr(source, "inspect"):
        with opened(source) as classifier:
            return figures(classifier)
    return [(each.score, each.threshold) for each in map(source.inspect, (GOOD, BAD))]


def test_only_a_sound_part_of_an_inspected_product_passes(device):
    good, bad = device.inspect(GOOD), device.inspect(BAD)
    assert (good.label, good.passed, good.defects, good.score <= good.threshold) == ("red", True, (), True)
    assert (bad.product, bool(bad), bad.score > bad.threshold) == ("red", False, True)
    assert holds(bad.defects[0].box)
    assert device.inspect(plate("blue", 100)).passed
    assert device.inspect(plate("blue", 100), product="red").reason == "wrong_product"
    assert device.inspect(plate("green", 100)).reason == "no_good_parts"
    assert not device.inspect(np.zeros((1, 900, 3), np.uint8))
    device.teach("belt", plates("yellow"), background=True, inspect=True)
    empty = device.inspect(plate("yellow", 100))
    assert (empty.passed, empty.as_json()) == (False, None)


def test_no_other_product_moves_a_score_and_a_removal_leaves_no_trace(device, folder):
    before, pictures = figures(device), pictures_in(folder)
    device.teach("pink", plates("pink", 2), inspect=True)
    assert figures(device) == before
    device.teach("red", BAD, inspect=True)
    assert device.inspect(BAD).passed
    device.teach("red", BAD, defect=True)  # the last verdict counts
    assert not device.inspect(BAD).passed
    device.forget_photos(BAD)
    assert figures(device) == before
    assert set(pictures) <= set(pictures_in(folder))


def test_the_sensitivity_moves_one_threshold(cli, device, folder):
    red, blue = (device.inspect(plate(each, 100)).threshold for each in ("red", "blue"))
    (state,) = cli("teach", "--class", "red", "--sensitivity", 100, "--bundle", folder, "--json").records
    assert (state["threshold"], state["good"]) == (pytest.approx(red / 2, abs=1e-3), 8)
    device.set_sensitivity("red", 0)
    assert device.inspect(GOOD).threshold == pytest.approx(2 * red, abs=1e-3)
    assert device.inspect(plate("blue", 100)).threshold == blue
    for name, level, words in (("red", 101, "0 to 100"), ("red", True, "0 to 100"), ("green", 5, "no good")):
        with pytest.raises(MoteError, match=words):
            device.set_sensitivity(name, level)


def test_teaching_names_a_good_photo_that_looks_defective(cli, blank, tmp_path):
    files = [*write_plates(tmp_path / "red", "red"), write_photo(tmp_path / "red" / "stained.png", BAD)]
    flags = "--class", "red", "--bundle", shutil.copytree(blank, tmp_path / "bundle")
    out = cli("teach", *files, "--inspect", *flags).out
    assert f"check {files[-1]}: it looks defective" in out
    assert "can promise no fewer than 20% false alarms" in out
    assert "against 8 good parts and 1 defect" in cli("teach", files[-1], "--defect", *flags).out


def test_a_product_travels_with_its_sensitivity_and_without_photos(device, folder, blank, backbone, tmp_path):
    device.set_sensitivity("red", 60)
    device.teach("red", BAD, defect=True)
    device.backup(tmp_path / "backup")
    device.export_taught(taught := tmp_path / "line.taught")
    model = "--model", tmp_path / "model", "--backbone", backbone
    must("train", "merge", taught, *model, "--export", tmp_path / "fleet")
    must("export", "update", "--to", tmp_path / "fleet", "--out", update := tmp_path / "fleet.update")
    for command, file in (("install", taught), ("restore", tmp_path / "backup"), ("install", update)):
        other = shutil.copytree(blank, tmp_path / f"from-{file.name}")
        must(command, file, "--bundle", other)
        assert figures(other) == figures(device)
    shipped = [taught.read_bytes(), *contents(tmp_path / "fleet").values()]
    assert not any(b"\xff\xd8\xff\xe0\0\x10JFIF" in each for each in shipped)
    must("install", update, "--bundle", folder)  # where it came from, nothing counts twice
    assert figures(folder) == figures(other)


def test_classify_and_eval(cli, inspecting_bundle, tmp_path):
    good = write_plates(tmp_path / "test" / "good", "red", 2, 100)
    bad = write_plates(tmp_path / "test" / "<stain>", "red", 2, 100, STAIN)
    mask = cv2.circle(np.zeros(GOOD.shape[:2], np.uint8), STAIN, 9, 255, -1)
    write_photo(tmp_path / "ground_truth" / "<stain>" / "0_mask.png", mask)
    flags = "--inspect", "--bundle", inspecting_bundle, "--json"
    records = cli("classify", good[0], bad[0], "--heat-maps", tmp_path / "heat", *flags).records
    assert [each["inspection"]["pass"] for each in records] == [True, False]
    assert holds(records[1]["inspection"]["defects"][0]["box"])
    assert read_image(records[1]["heat_map"]).shape == BAD.shape
    assert len(list((tmp_path / "heat").iterdir())) == 2
    (result,) = cli("eval", tmp_path, "--class", "red", "--html", tmp_path / "parts.html", *flags).records
    assert [result[name] for name in ("auroc", "caught", "false_alarms", "located")] == [1, 1, 0, 1]
    assert "&lt;stain&gt;" in (tmp_path / "parts.html").read_text()
    cli("eval", tmp_path / "heat", *flags).refused("no photos in good/")
    cli("classify", good[0], "--heat-maps", tmp_path, *flags[1:]).refused("without --inspect")
    cli("teach", "--class", "green", bad[0], "--defect", *flags[1:]).refused("no good parts yet")


def test_a_search_that_stops_early_gives_the_exact_score():
    random = np.random.default_rng(0)
    good, tokens = (random.normal(size=(number, 8)).astype(np.float32) for number in (3000, 200))
    photos, every = np.arange(3000) % 3, np.linalg.norm(tokens[:, None] - good, axis=2)
    bank = Bank(good, photos)
    assert bank.distances(tokens) == pytest.approx(every.min(axis=1), abs=1e-4)
    exact = score_of(every[:, photos != 1].min(axis=1))
    assert score_of(bank.distances(tokens, np.inf, 1)) == pytest.approx(exact, abs=1e-4)


def test_one_odd_photo_hardly_moves_a_threshold_and_a_defect_lowers_it_only_so_far():
    good, none = np.linspace(0.9, 1.1, 19), np.zeros(0)
    usual = Threshold(good, none)
    assert Threshold(np.append(good, 9), none).value == pytest.approx(usual.value, rel=0.05)
    assert (usual.rejected, usual.false_alarms) == (0, 1 / 20)
    assert 1.1 < Threshold(good, np.array([1.15])).value < 1.15
    assert Threshold(good, np.array([0.5])).rejected <= 5
