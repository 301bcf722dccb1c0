"""What each change to a model costs to deliver."""

import shutil
import zipfile

import numpy as np
import pytest

from mote_edge.export.writer import export_bundle
from mote_edge.models.store.model import Model
from mote_edge.runtime.device.sharing import install
from tests.conftest import an_expert_for_every_task, must
from tests.deliveries import own_files, update
from tests.miniatures import manifest, picture, write_photo
from tests.shelves import shelf


@pytest.fixture(scope="module")
def large(tmp_path_factory, model):
    """The usual three tasks, then one of twenty classes, and its bundle."""
    folder = tmp_path_factory.mktemp("large")
    for index in range(20):
        write_photo(folder / "photos" / f"item-{index}" / "0.png", picture("red", index))
    shutil.copytree(model, folder / "model")
    must("train", "add", folder / "photos", "--model", folder / "model", "--epochs", 0)
    export_bundle(Model.open(folder / "model"), folder / "bundle")
    return folder


@pytest.mark.parametrize(
    ("change", "roles"),
    [
        (["extend", "more"], ["statistics"]),
        (["remove", "item-7"], ["statistics"]),
        (["rename", "item-7", "other"], []),
        (["remove", "--task", "MIDDLE"], ["graph", "probe-inputs"]),
    ],
    ids=["extend", "remove", "rename", "remove a task"],
)
def test_a_change_ships_only_what_it_touched(large, tmp_path, monkeypatch, change, roles):
    monkeypatch.chdir(tmp_path)
    write_photo(tmp_path / "more" / "item-7" / "0.png", np.full((48, 64, 3), 90, np.uint8))
    model, device = (shutil.copytree(large / name, tmp_path / name) for name in ("model", "bundle"))
    middle = manifest(model)["tasks"][1]["name"]
    must("train", *(word.replace("MIDDLE", middle) for word in change), "--model", model)
    new = export_bundle(Model.open(model), tmp_path / "new").bundle
    with zipfile.ZipFile(update(device, new.folder, tmp_path / "update")) as archive:
        shipped = sorted(
            each.filename for each in archive.infolist() if each.file_size and "-" in each.filename
        )
    assert [name.rpartition("-")[0] for name in shipped] == roles
    if roles == ["statistics"]:
        assert len(set(new.arrays(shipped[0])["class_ids"])) <= 4
        assert new.graph.name == manifest(device)["graph"]["file"]
    install([tmp_path / "update"], device)
    assert own_files(device) == own_files(new.folder)


@pytest.mark.usefixtures("dinov2")
def test_a_task_of_ten_classes_on_the_default_backbone_is_under_3_mb(tmp_path):
    """The pictures' size changes the backbone's file and the probes' pixels, and no update holds those."""
    flags = ("--model", tmp_path / "model", "--size", 28, "--epochs", 1)
    must("train", "add", shelf(tmp_path / "first", 1, milk="blue"), *flags, "--export", tmp_path / "old")
    # Unused directions are zeros, which would shrink, so the classes have enough photos to fill them.
    for index in range(10):
        photos = shelf(tmp_path / "second", 18, 100 * index, **{f"item-{index}": "red"})
    with an_expert_for_every_task():
        must("train", "add", photos, *flags, "--export", tmp_path / "new")
    assert manifest(tmp_path / "new")["tasks"][1]["adapter"]
    assert 5e5 < update(tmp_path / "old", tmp_path / "new", tmp_path / "update").stat().st_size < 3e6
