"""The same photo counts once in a class."""

import shutil

import pytest

from mote_edge import ModelFolder
from mote_edge.models.store import history
from tests.miniatures import contents, manifest, picture, write_classes, write_photo


@pytest.fixture
def model(tmp_path, backbone):
    model = ModelFolder(tmp_path / "model", backbone=backbone, epochs=0)
    write_photo(write_classes(tmp_path / "first", ["blue", "red"]) / "red" / "again.bmp", picture("red", 0))
    assert model.add(tmp_path / "first").photos == {"blue": 4, "red": 4}
    return model


def counts(model):
    return {each.name: each.photos for task in model.info().tasks for each in task.classes}


def test_extending_with_known_photos_changes_nothing(model, tmp_path):
    before = contents(tmp_path / "model")
    assert "nothing changed" in str(model.extend(tmp_path / "first"))
    assert contents(tmp_path / "model") == before


def test_only_new_photos_count_through_undo_rename_and_purge(model, tmp_path):
    more = write_classes(tmp_path / "more", ["red"], 6)
    shutil.copytree(more / "red", more / "red" / "copies")
    assert model.extend(more).photos == {"red": 2}
    model.undo()
    assert model.extend(more).photos == {"red": 2}
    model.rename("red", "rose")
    (more / "red").rename(more / "rose")
    model.remove("blue")
    model.purge()
    assert (model.extend(more).photos, counts(model)) == ({"rose": 0}, {"rose": 6})
    assert {key for change in manifest(tmp_path / "model")["history"] for key in change["photos"]} == {"1"}


def test_only_the_newest_hashes_are_kept(model, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MOST_HASHES", 5)
    model.extend(write_classes(tmp_path / "more", ["red"], 3, seed=10))
    kept = [" ".join(change["photos"].values()).split() for change in manifest(tmp_path / "model")["history"]]
    assert list(map(len, kept)) == [2, 3]
