"""A kill or a full disk at any step of an export, an installation or a rollback."""

import shutil

import pytest

from mote_edge import MoteError
from mote_edge.cli import main
from mote_edge.runtime.store.install import install, rollback
from tests.deliveries import id_of, own_files, update
from tests.faults import FAULTS, at_every_step


def command(*arguments):
    return lambda: main(list(map(str, arguments)))


@pytest.mark.parametrize("fault", FAULTS)
def test_export_build(model, bundles, tmp_path, fault):
    old, new = bundles(tasks=2), bundles()
    folder, seen = shutil.copytree(old, tmp_path / "bundle"), []
    for ending in at_every_step(
        command("export", "build", "--model", model, "--bundle", folder), folder, fault
    ):
        seen.append(id_of(folder))
        if ending == "failed" and seen[-1] == id_of(old):
            assert not (folder / ".staging").exists()
    assert seen == sorted(seen, key=[id_of(old), id_of(new)].index)
    assert (seen.count(id_of(old)) > 20, own_files(folder)) == (True, own_files(new))


@pytest.mark.parametrize("fault", FAULTS)
def test_install_and_what_rollback_then_gives(bundles, tmp_path, fault):
    first, second, third = (bundles(tasks=tasks) for tasks in (1, 2, 3))
    file, folder, seen = update(second, third, tmp_path / "update"), tmp_path / "bundle", set()
    install([first], folder)
    install([second], folder)
    earlier = {id_of(second): id_of(first), id_of(third): id_of(second)}
    for _ in at_every_step(lambda: install([file], folder), folder, fault):
        seen.add(found := id_of(folder))
        copy = shutil.copytree(folder, tmp_path / "copy")
        assert rollback(copy).bundle.id == id_of(copy) == earlier[found]
        shutil.rmtree(copy)
        install([file], folder)
        assert (own_files(folder), len(list(folder.rglob("manifest.json")))) == (own_files(third), 2)
    assert seen == set(earlier)


@pytest.mark.parametrize("fault", FAULTS)
def test_rollback(bundles, tmp_path, fault):
    old, new = bundles(tasks=2), bundles()
    folder, seen = shutil.copytree(old, tmp_path / "bundle"), set()
    install([new], folder)
    for _ in at_every_step(lambda: rollback(folder), folder, fault):
        seen.add(id_of(folder))
        if id_of(folder) == id_of(new):
            rollback(folder)
        with pytest.raises(MoteError, match="no previous"):
            rollback(folder)
        assert id_of(folder) == id_of(old)
    assert seen == {id_of(old), id_of(new)}
