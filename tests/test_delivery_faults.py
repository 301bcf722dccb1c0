"""A kill or a full disk at any step of an export, an installation or a rollback."""

import errno
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from mote_edge import MoteError
from mote_edge.cli import main
from mote_edge.runtime.device.pipeline import Setup
from mote_edge.runtime.device.sharing import install
from mote_edge.runtime.device.watching import Watcher
from mote_edge.runtime.package.install import rollback
from tests.conftest import process
from tests.deliveries import id_of, own_files, update
from tests.faults import FAULTS, at_every_step
from tests.miniatures import contents, random_pixels


def no_room(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def command(*arguments):
    return lambda: main(list(map(str, arguments)))


@pytest.mark.parametrize("fault", FAULTS)
def test_export_build(model, bundles, tmp_path, fault):
    old, new = bundles(tasks=2), bundles()
    folder, seen = shutil.copytree(old, tmp_path / "bundle"), []
    for ending in at_every_step(
        command("export", "build", "--model", model, "--bundle", folder),
        folder,
        fault,
        every=1 if fault == "kill" else 2,  # its many files are all written in the same three steps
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
@pytest.mark.parametrize("links", [True, False])
def test_rollback(bundles, tmp_path, monkeypatch, fault, links):
    if not links:
        monkeypatch.setattr(os, "link", no_room)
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


_ON_A_FULL_DISK = """
import os, sys
from mote_edge.cli import main

def refuse(event, arguments):
    if event in ("os.mkdir", "os.link") or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise OSError(28, "No space left on device")

sys.addaudithook(refuse)
sys.exit(main())
"""


def test_rollback_needs_no_room(bundles, tmp_path):
    folder = shutil.copytree(bundles(tasks=2), tmp_path / "bundle")
    install([bundles()], folder)
    result = process("-B", "-c", _ON_A_FULL_DISK, "install", "--rollback", "--bundle", folder)
    assert (result.err, contents(folder)) == ("", contents(bundles(tasks=2)))


def test_what_a_kill_left_goes_with_the_next_command_and_what_was_taught_stays(bundles, tmp_path):
    folder = shutil.copytree(bundles(tasks=2), tmp_path / "bundle")
    (folder / ".taught").mkdir()
    taught = folder / ".taught" / "statistics-0123456789abcdef.npz"
    taught.write_text("mine")
    for step in ([bundles(tasks=2)], [bundles()], None):  # the first has nothing to do
        (folder / ".staging").mkdir()
        (folder / ".staging" / "half").touch()
        install(step, folder) if step else rollback(folder)
        assert ((folder / ".staging").exists(), taught.read_text()) == (False, "mine")


def test_with_no_room_in_the_cache_cp_cannot_touch_the_running_model(bundle, tmp_path, monkeypatch, caplog):
    folder = shutil.copytree(bundle, tmp_path / "bundle")
    monkeypatch.setattr("mote_edge.runtime.package.staging.write_durably", no_room)
    with closing(Watcher(folder, Setup("onnxruntime", 1), watch=True)) as watcher:
        before = watcher.pipeline.runner.run(random_pixels(1))["class_tokens"]
        assert "No space left" in caplog.text
        assert (
            str(folder) not in Path("/proc/self/maps").read_text()
        )  # first, as what follows would be SIGBUS
        for path in folder.glob("*.data"):
            os.truncate(path, 0)
        assert (watcher.pipeline.runner.run(random_pixels(1))["class_tokens"] == before).all()
