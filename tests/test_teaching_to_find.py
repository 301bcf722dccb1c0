"""A class that can be found, on its way through the device, the model and the bundle."""

import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from mote_edge import ModelFolder, MoteError, install, pack_update
from mote_edge.runtime.heads.find.head import FindHead
from mote_edge.runtime.system.arrays import pack_arrays, read_arrays
from tests.conftest import ROOT, must, process, without
from tests.discs import CROWD, TAUGHT, alone, labels_of, scene, write_yolo
from tests.miniatures import manifest, save_dinov2
from tests.taught import opened, stored

ALL = ["blue", "blue", "green", "red", "red"]
FLAGS = ("--backend", "onnxruntime", "--threads", 1)


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def device(finding_bundle):
    return shutil.copytree(finding_bundle, Path("mote-bundle"))


def found(folder="mote-bundle", **settings):
    with opened(folder, **settings) as classifier:
        return classifier.find(scene(CROWD, 9))


def test_boxes_are_taught_with_no_flag_and_classify_gives_them(cli, device):
    cv2.imwrite("crowd.png", scene(CROWD, 9))
    (plain,), (record,) = (cli("classify", "crowd.png", "--json", *more).records for more in ((), ["--find"]))
    objects = record.pop("objects")
    assert (record, labels_of(objects)) == (plain, ALL)
    green = next(each for each in objects if each["label"] == "green")
    assert green["box"] == pytest.approx([89, 29, 111, 51], abs=5)
    assert "2 blue, 1 green, 2 red" in cli("classify", "crowd.png", "--find").out
    cli("classify", "crowd.png", "--tiles", 2).refused("--tiles does nothing without --find")


def test_such_classes_also_label_a_picture_of_one_thing(device):
    with opened(device) as classifier:
        close = [scene([(name, 100, 75)], 3, radius=60) for name in TAUGHT]
        assert [classifier.classify(each).top[0].label for each in close] == list(TAUGHT)
        assert classifier.classify(scene([], 5)).state == "empty"  # from the photo with an empty label file


def test_a_device_chooses_what_it_answers(device):
    assert labels_of(found(only=["red"])) == ["?", "?", "?", "red", "red"]
    assert labels_of(found(exclude=["red"])) == ["?", "?", "blue", "blue", "green"]
    middle = sorted(each.confidence for each in found())[2]
    assert labels_of(found(threshold=middle)).count("?") == 2


def test_any_order_gives_the_same_and_the_same_photo_counts_once(cli, blank, boxed, device):
    shutil.copytree(blank, "apart")
    write_yolo(Path("empty"), [[]])
    for given in (
        [boxed, "--class", "green"],
        ["empty"],
        [boxed, "--class", "red"],
        [boxed, "--class", "blue"],
    ):
        must("teach", *given, "--bundle", "apart", *FLAGS)
    assert found("apart") == found()
    before = stored(device)
    assert "learned nothing new" in cli("teach", boxed, *FLAGS).out
    assert stored(device) == before


def test_it_follows_rename_forget_and_undo(cli, device):
    before = found()
    with opened(device) as classifier:
        classifier.rename("red", "ruby")
    assert labels_of(found()) == [name.replace("red", "ruby") for name in ALL]
    must("forget", "ruby")
    assert "ruby" not in labels_of(found())
    assert "blue: 5 photos taught here, for --find too" in cli("info", "--bundle").out
    for _ in range(2):
        must("forget", "--undo")
    assert found() == before
    must("forget", "--undo")
    assert not stored(device)["summaries"]
    with pytest.raises(MoteError, match="no class has been taught to be found"):
        found()


def test_boxes_are_guessed_and_shown_even_for_photos_that_were_taught_plainly(cli, blank):
    shutil.copytree(blank, "mote-bundle")
    for name in ("red", "blue"):
        Path("shown", name).mkdir(parents=True)
        for x in (60, 100, 140):
            cv2.imwrite(f"shown/{name}/{x}.png", scene([(name, x, 70)], x, radius=30))
    must("teach", "shown", *FLAGS)
    assert not list(Path().glob("*.jpg"))
    result = cli("teach", "shown", "--find", *FLAGS)
    assert "learned to find blue, red" in result.out
    assert "guessed the box in 6 photos: check them in guessed-boxes.jpg" in result.err
    assert cv2.imread("guessed-boxes.jpg").shape[:2] == (145, 6 * 192)
    with opened("mote-bundle") as classifier:
        both = classifier.find(scene([("red", 45, 60), ("blue", 150, 90)], radius=30))
    assert [each.label for each in sorted(both, key=lambda each: each.box)] == ["red", "blue"]


def test_a_fleet_merges_what_it_found_and_gets_it_back(cli, device, backbone):
    before = found()
    must("export", "taught", "--out", "one.taught")
    for _ in range(2):
        must("train", "merge", "one.taught", "--backbone", backbone)
    must("export", "build", "--bundle", "new")
    assert not any(read_arrays(file)["hashes"].size for file in Path("new").glob("objects-*"))
    install("new", device)
    for folder in ("new", device):  # whose layer still holds the same batches
        assert np.allclose(found(folder).boxes, before.boxes)
        assert labels_of(found(folder)) == ALL

    arrays = read_arrays(Path("one.taught"))
    key = max((key for key in arrays if key.startswith("1/find/")), key=lambda key: arrays[key].size)
    Path("bad.taught").write_bytes(pack_arrays(arrays | {key: arrays[key] * np.nan}))
    cli("train", "merge", "bad.taught").refused("is damaged")


def test_a_model_learns_changes_and_ships_them(backbone, caplog):
    caplog.set_level("INFO", "mote_edge")
    model = ModelFolder(backbone=backbone, epochs=0, device="cpu")
    assert "learned to find green, red" in str(
        model.add(write_yolo(Path("a"), [*alone("red"), *alone("green"), []]))
    )
    model.export("first")
    model.add(shutil.make_archive("b", "zip", write_yolo(Path("b"), [*alone("blue"), []])))
    model.export(shutil.copytree("first", "second"))
    pack_update("first", "second", "next.update")
    with zipfile.ZipFile("next.update") as update:
        assert (
            sum(name.startswith("objects-") for name in update.namelist()) == 1
        )  # the background is as before
    install("next.update", "first")
    assert labels_of(found("first")) == ALL
    assert "boxes come from the CNN first" in caplog.text

    def blue():
        return next(
            each["heads"]["find"]
            for each in manifest(Path("mote-model"))["tasks"][1]["classes"]
            if each["name"] == "blue"
        )

    before = blue()
    assert "nothing changed" in str(model.extend(write_yolo(Path("same"), alone("blue"))))
    model.extend(write_yolo(Path("more"), alone("blue", 50)))
    assert len(read_arrays(Path("mote-model", blue()))["hashes"]) == 10
    model.undo()
    assert blue() == before
    model.rename("red", "ruby")
    model.remove("blue")
    model.purge()
    assert not Path("mote-model", before).exists()
    model.export("second")
    assert [name for name in labels_of(found("second")) if name != "?"] == ["green", "ruby", "ruby"]


@pytest.mark.parametrize(
    ("flag", "said"),
    [("--keep-pictures", "from the CNN first"), ("--no-keep-pictures", "were taught without the CNN")],
)
def test_a_class_without_the_cnns_sums_is_learned_again_or_else_kept(blank, caplog, monkeypatch, flag, said):
    shutil.copytree(blank, "mote-bundle")
    with monkeypatch.context() as before_the_cnn:
        passes = FindHead.passes.fget
        before_the_cnn.setattr(FindHead, "passes", property(lambda head: replace(passes(head), cnn=None)))
        before_the_cnn.setattr(FindHead, "is_outdated", lambda *_: False)
        must("teach", write_yolo(Path("red"), alone("red")), flag, *FLAGS)
    caplog.set_level("INFO", "mote_edge")
    with opened("mote-bundle") as classifier:
        assert labels_of(classifier.find(scene([("red", 60, 70), ("red", 140, 90)]))) == ["red", "red"]
    assert said in caplog.text


def test_an_older_bundle_says_what_to_do(cli, boxed):
    old = shutil.copytree(next(ROOT.glob("tests/formats/**/tuna-bundle")), Path("old"))
    cli("classify", boxed / "images", "--find", "--bundle", old).refused("earlier release", "export build")
    cli("teach", boxed, "--bundle", old).refused("earlier release")


def test_a_first_bundle_finds_with_no_torch():
    save_dinov2(Path("vit"))
    write_yolo(Path("red"), alone("red"))
    result = process(*without("torch", "timm"), "teach", "red", "--backbone", "vit", *FLAGS)
    assert "learned to find red" in result.out, result.err


def test_eval_gives_the_figures_and_shows_the_misses(cli, device):
    folder = write_yolo(Path("test"), [CROWD, CROWD[:2], []])
    (result,) = cli("eval", "--find", folder, "--json").records
    assert [result[key] for key in ("f1", "map50", "exact", "images", "objects")] == [1, 1, 1, 3, 7]
    (folder / "labels/2.txt").write_text("0 0.5 0.5 0.1 0.1")  # a red thing that is not there
    (result,) = cli("eval", "--find", folder, "--json", "--html", "page.html", "--except", "blue").records
    assert (result["f1"], result["exact"]) == pytest.approx((10 / 11, 2 / 3))
    assert (result["per_class"]["red"]["f1"], result["out_of_range"]) == (pytest.approx(6 / 7), ["blue"])
    assert Path("page.html").read_text().count("missed: red") == 1
    assert result["per_class"]["green"] == {"f1": 1, "map50": 1, "exact": 1, "objects": 2}
    cli("eval", "--find", folder / "images").refused("no photos with boxes")
