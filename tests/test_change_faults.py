import shutil

import pytest

from mote_edge import ModelFolder, MoteError
from mote_edge.models.store.model import Model
from tests.faults import FAULTS, at_every_step
from tests.shelves import assert_tidy, shelf, state


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    shelf(folder / "fruit", 3, apple="red", lime="green")
    shelf(folder / "dairy", 3, kefir="yellow", milk="blue")
    shelf(folder / "more", 3, apple="pink")
    return folder


@pytest.fixture(scope="module")
def taught(tmp_path_factory, backbone, photos):
    """TUNA's changes write the most files, and delete some."""
    folder = tmp_path_factory.mktemp("taught")
    model = ModelFolder(folder, backbone=backbone, recipe="tuna-paper", epochs=0)
    model.add(photos / "fruit")
    model.remove("lime")
    return folder


@pytest.mark.parametrize("fault", FAULTS)
def test_a_first_task_that_is_cut_short_can_be_taught_again(backbone, photos, tmp_path, fault):
    def teach(folder):
        ModelFolder(folder, backbone=backbone, epochs=0).add(photos / "fruit")

    folder, finished = tmp_path / "model", []
    teach(tmp_path / "unbroken")
    for _ in at_every_step(lambda: teach(folder), folder, fault):
        finished.append(Model.find(folder) is not None if folder.exists() else False)
        if not finished[-1]:
            with pytest.raises(MoteError, match="no model in"):
                Model.open(folder)
            teach(folder)
            assert_tidy(folder)
        assert state(folder) == state(tmp_path / "unbroken")
    assert finished == sorted(finished)
    assert finished.count(False) > 10


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ("add", "kill"),
        ("add", "full"),
        ("extend", "kill"),
        ("undo", "kill"),
        ("purge", "kill"),
        ("purge", "full"),
    ],
)
def test_a_change_that_is_cut_short_leaves_the_old_model_or_the_new(taught, photos, tmp_path, change, fault):
    arguments = {"add": [photos / "dairy"], "extend": [photos / "more"]}.get(change, [])

    def work(folder):
        getattr(ModelFolder(folder), change)(*arguments)

    def whole(folder):
        return state(folder), Model.open(folder).history

    folder, unbroken = (shutil.copytree(taught, tmp_path / name) for name in ("model", "unbroken"))
    work(unbroken)
    states, seen = [whole(folder), whole(unbroken)], []
    for _ in at_every_step(lambda: work(folder), folder, fault):
        seen.append(states.index(whole(folder)))
        ModelFolder(folder).rename("apple", "pear")  # the lock is free, and what was left lying is cleared
        assert_tidy(folder)
    assert seen == sorted(seen)
    assert seen.count(0) > 3
    assert seen.count(1) > 1
