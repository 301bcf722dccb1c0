"""Backups, and taught classes that travel from device to device."""

import shutil
import zipfile

import pytest

import mote_edge
from tests import discs
from tests.conftest import must
from tests.miniatures import contents
from tests.shelves import product, shelf
from tests.taught import answers, labels, opened, photos, pictures_in, same, states


@pytest.fixture
def device(releases, tmp_path):
    with opened(folder := shutil.copytree(releases / "first", tmp_path / "device")) as classifier:
        classifier.teach("milk", photos("blue"))
        classifier.teach("jam", photos("pink"))
        classifier.teach("lime", product("red", 500))
    return folder


@pytest.fixture
def other(releases, tmp_path):
    return shutil.copytree(releases / "first", tmp_path / "other")


def test_a_backup_is_the_whole_device_without_its_secret(cli, device, tmp_path):
    (device / ".taught" / "secret").write_text("a-secret-of-this-site")
    with opened(device) as running:
        running.backup(file := tmp_path / "till.backup")
    assert b"a-secret-of-this-site" not in file.read_bytes()
    assert "4 classes" in cli("restore", file, "--bundle", new := tmp_path / "new").out
    assert (same(answers(new), answers(device)), states(new)) == (True, states(device))
    assert pictures_in(new) == pictures_in(device)
    assert cli("forget", "--undo", "--bundle", new).out == "took back: teach lime\n"
    assert not list(tmp_path.rglob("*.partial"))


def test_a_restore_reaches_a_running_device_and_can_be_taken_back(cli, device, releases, tmp_path):
    must("backup", "--out", file := tmp_path / "till.backup", "--bundle", device)
    saved = answers(device)
    mote_edge.install(releases / "second", device)
    with opened(device) as classifier:
        classifier.teach("tea", photos("cyan"))
        classifier.restore(file)
        assert same(answers(classifier), saved)
        must("restore", device / ".taught" / "before-restore.copy", "--bundle", device)
        classifier._pipeline.refresh()
        assert "tea" in classifier.labels


def test_a_bad_backup_changes_nothing(cli, device, releases, tmp_path):
    must("backup", "--out", file := tmp_path / "till.backup", "--bundle", device)
    must("export", "update", "--to", releases / "second", "--out", update := tmp_path / "a.update")
    before, data = contents(device), file.read_bytes()
    with zipfile.ZipFile(file) as archive:
        at, database = (
            archive.getinfo("examples.sqlite").header_offset + 9000,
            archive.read("examples.sqlite"),
        )
    for bad in (data[:-500], data[:at] + b"x" * 64 + data[at + 64 :], database[: len(database) // 2], b""):
        (tmp_path / "bad").write_bytes(bad)
        cli("restore", tmp_path / "bad", "--bundle", device).refused("damaged")
    cli("restore", update, "--bundle", device).refused("not a backup")
    cli("install", file, "--bundle", device).refused("mote-edge restore")
    cli("backup", "--out", device / ".taught" / "examples.sqlite", "--bundle", device).refused("--out")
    assert contents(device) == before


def test_one_class_goes_to_another_device_once_and_follows_its_changes(cli, device, other, tmp_path):
    def send():
        must("export", "taught", "--class", "milk", "--out", file, "--bundle", device)
        return cli("install", file, "--bundle", other).out

    file = tmp_path / "milk.taught"
    assert "added what was taught of milk" in send()
    assert b"JFIF" not in file.read_bytes()
    assert (list(states(other)), labels(other, "blue")) == (["apple", "lime", "milk"], ["milk"])
    assert states(other)["milk"].id == states(device)["milk"].id
    assert "already: 3 classes" in send()
    with opened(device) as classifier:
        classifier.forget_photos(product("blue", 0))
        classifier.rename("milk", "cream")
    send()
    assert {name: each.taught_photos for name, each in states(other).items()} == {
        "apple": 0,
        "lime": 0,
        "milk": 5,
    }
    assert "already: 4 classes" in cli("install", file, "--bundle", device).out
    cli("export", "taught", "--class", "apple", "--out", file, "--bundle", device).refused(
        "came with the bundle"
    )


@pytest.mark.parametrize("road", ["update", "folder"])
def test_a_taught_bundle_arrives_with_its_classes_and_no_photo(cli, device, tmp_path, road):
    if road == "update":
        must("export", "update", "--to", device, "--out", tmp_path / "all.update")
        assert b"JFIF" not in (tmp_path / "all.update").read_bytes()
    given = device if road == "folder" else tmp_path / "all.update"
    new = tmp_path / "new"
    assert cli("install", given, "--bundle", new, "--json").records[0]["classes"] == 4
    assert (same(answers(new), answers(device)), pictures_in(new)) == (True, [])
    with opened(new) as classifier:
        assert classifier.classify(product("red", 500)).label == "lime"


def test_a_class_that_is_found_travels_too(finding_bundle, blank, tmp_path):
    with opened(finding_bundle) as sender, opened(shutil.copytree(blank, tmp_path / "other")) as receiver:
        sender.export_taught(tmp_path / "discs.taught")
        receiver.install(tmp_path / "discs.taught")
        assert discs.labels_of(receiver.find(discs.scene(discs.CROWD))) == sorted(e[0] for e in discs.CROWD)


def test_a_file_for_another_size_is_refused(cli, device, releases, tmp_path):
    must("export", "taught", "--out", file := tmp_path / "all.taught", "--bundle", device)
    larger = shutil.copytree(releases / "other-size", tmp_path / "larger")
    cli("install", file, "--bundle", larger).refused("another backbone, size")
    assert list(states(larger)) == ["apple", "lime"]


def test_a_taught_class_keeps_its_id_through_a_model(device, other, releases, tmp_path):
    model, before = shutil.copytree(releases / "first-model", tmp_path / "model"), states(device)
    must("export", "taught", "--out", tmp_path / "all.taught", "--bundle", device)
    must("train", "merge", tmp_path / "all.taught", "--model", model)
    must(
        "train",
        "add",
        shelf(tmp_path / "more", oil="yellow"),
        "--model",
        model,
        "--export",
        tmp_path / "next",
    )
    for folder in (device, other):
        must("install", tmp_path / "next", "--bundle", folder)
        after = states(folder)
        assert {name: each.id for name, each in after.items()} == {e.name: e.id for e in before.values()} | {
            "oil": 2
        }
        assert (after["milk"].bundle_photos, after["milk"].taught_photos) == (6, 0)


@pytest.mark.parametrize("command", [("backup",), ("export", "taught")])
def test_out_writes_over_its_own_kind_of_file_and_no_other(cli, device, tmp_path, command):
    folder = shelf(tmp_path / "photos", 1, milk="blue")
    shutil.make_archive(folder / "all", "zip", folder / "milk")
    before = contents(folder)
    for name in before:
        cli(*command, "--out", folder / name, "--bundle", device).refused("would be lost")
    assert contents(folder) == before
    for _ in range(2):
        must(*command, "--out", tmp_path / "file", "--bundle", device)


def test_restore_names_a_wrong_file_or_folder_and_keeps_the_choice_of_no_pictures(
    cli, device, other, tmp_path
):
    folder = shelf(tmp_path / "photos", 1, tea="cyan")
    must("backup", "--out", file := tmp_path / "backup", "--bundle", device)
    must("export", "taught", "--out", tmp_path / "taught", "--bundle", device)
    cli("restore", folder / "tea" / "0.png", "--bundle", other).refused("is not a backup")
    cli("restore", tmp_path / "taught", "--bundle", other).refused("is a taught file")
    cli("restore", file, "--bundle", folder).refused("holds photos")
    must("teach", "--no-keep-pictures", "--bundle", other)
    must("restore", file, "--bundle", other)
    assert same(answers(other), answers(device))
    must("teach", folder, "--bundle", other)
    assert not pictures_in(other)
