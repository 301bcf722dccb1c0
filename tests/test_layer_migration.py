"""A layer and a taught file of version 1, against what the release that wrote them answered."""

import json
import os
import shutil

import pytest

from mote_edge.cli import main
from mote_edge.runtime.device import opening
from tests import discs
from tests.conftest import ROOT, must
from tests.faults import FAULTS, at_every_step
from tests.miniatures import COLOURS, contents
from tests.shelves import product
from tests.taught import labels, opened, photos, pictures_in, states

STORED = ROOT / "tests" / "formats" / "4"
RECORDED = json.loads((STORED / "layer-answers.json").read_text())


@pytest.fixture
def device(tmp_path):
    folder = shutil.copytree(STORED / "bundle", tmp_path / "device", ignore=shutil.ignore_patterns(".taught"))
    shutil.copytree(STORED / "layer", folder / ".taught")
    return folder


def assert_as_recorded(folder, step):
    listed = {
        e.name: [e.id, e.background, e.taught_photos, e.pictures, e.find] for e in states(folder).values()
    }
    assert listed == step["classes"]
    with opened(folder) as classifier:
        found = map(classifier.classify, [*(product(colour, 900) for colour in COLOURS), product("pink", 40)])
        for answer, (*named, confidence) in zip(found, step["answers"], strict=True):
            if 0.5 < answer.confidence < 0.52:
                # At the edge of a correction's reach, that release let the small pass answer.
                assert answer.top[1].label == named[0]
                continue
            assert [answer.label, answer.state, answer.class_id] == named
            if not 0.02 < confidence < 0.98:  # between them, that release mixed in the small pass's odds
                assert answer.confidence == pytest.approx(confidence, abs=0.03)


def test_it_keeps_its_classes_ids_pictures_and_every_undo_step(cli, device):
    with opened(device) as classifier:
        found = classifier.find(discs.scene([("green", 100, 70)]))
    assert [[each.label, [round(edge) for edge in each.box]] for each in found] == RECORDED["found"]
    assert set(pictures_in(device)) == {path.read_bytes() for path in STORED.glob("layer/*.jpg")}
    assert not list(device.glob(".taught/*.npz"))
    for step in RECORDED["steps"]:
        assert_as_recorded(device, step)
        undone = cli("forget", "--undo", "--bundle", device)
        assert undone.out == (f"took back: {step['undo']}\n" if step["undo"] else "")


def test_a_single_photo_of_an_old_batch_can_be_taken_back(device):
    with opened(device) as classifier:
        classifier.forget_photos([product("pink", 40), product("cyan", 3)])
        assert states(device)["first"].taught_photos == 0
        cream = states(device)["cream"]
        assert (cream.taught_photos + cream.to_teach_again, cream.to_teach_again > 0) == (25, True)
        classifier.undo()
    assert_as_recorded(device, RECORDED["steps"][0])


def test_another_size_shows_the_true_number_and_the_others_can_be_taught_again(device, releases):
    states(device)
    must("install", releases / "other-size", "--bundle", device)
    cream = states(device)["cream"]
    assert (cream.taught_photos, cream.to_teach_again) == (24, 2)
    with opened(device) as classifier:
        assert classifier.teach("cream", photos("cyan", 26)).photos == {"cream": 2}
    cream = states(device)["cream"]
    assert (cream.taught_photos, cream.to_teach_again) == (26, 0)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_migration_that_is_cut_short_leaves_the_old_data_whole(device, fault):
    def old_files():
        return {name: data for name, data in contents(device / ".taught").items() if name in before}

    before = contents(device / ".taught")
    for _ in at_every_step(lambda: main(["info", "--bundle", str(device)]), device, fault, every=37):
        migrated = json.loads((device / ".taught" / "manifest.json").read_text())["version"] == 2
        assert migrated or old_files() == before
        assert {name: each.id for name, each in states(device).items()} == {
            name: listed[0] for name, listed in RECORDED["steps"][0]["classes"].items()
        }


def test_a_layer_that_cannot_be_written_still_answers(cli, device, monkeypatch):
    def refuse(_):
        raise OSError(30, os.strerror(30), str(device))

    monkeypatch.setattr(opening, "locked", refuse)
    before = contents(device)
    assert_as_recorded(device, RECORDED["steps"][0])
    cli("forget", "cream", "--bundle", device).refused("Read-only")
    assert contents(device) == before


def test_a_damaged_file_loses_only_itself_and_a_missing_manifest_deletes_nothing(cli, device, tmp_path):
    (lost := shutil.copytree(device, tmp_path / "lost") / ".taught" / "manifest.json").unlink()
    before = contents(lost.parent)
    cli("classify", STORED / "photo.png", "--bundle", tmp_path / "lost").refused("manifest.json")
    cli("teach", "--class", "a", STORED / "photo.png", "--bundle", tmp_path / "lost").refused("manifest.json")
    assert contents(lost.parent) == before
    manifest = json.loads((device / ".taught" / "manifest.json").read_text())
    batch = next(each["id"] for each in manifest["batches"] if each["name"] == "cream")
    (device / ".taught" / next(iter(manifest["rows"].values()))[batch]).write_bytes(b"")
    assert "files of milk" in cli("info", "--bundle", device).err
    assert (labels(device, "cyan"), states(device).keys()) == (
        ["cream"],
        RECORDED["steps"][0]["classes"].keys(),
    )


def test_its_taught_file_installs_on_another_device(device):
    shutil.rmtree(device / ".taught")
    must("install", STORED / "finding.taught", "--bundle", device)
    recorded = RECORDED["steps"][0]["classes"]
    for name in ("cream", "belt", "green"):
        each = states(device)[name]
        assert [each.id, each.background, each.taught_photos, 0, each.find] == [
            *recorded[name][:3],
            0,
            recorded[name][4],
        ]
    assert labels(device, "cyan") == ["cream"]
