"""Two real processes over gloo, on loopback."""

import multiprocessing
import os
import socket
import textwrap

import pytest
import torch

from mote_edge.models.recipe import RECIPES
from mote_edge.models.store.model import Model
from tests.conftest import must, process
from tests.miniatures import COLOURS, save_dinov2, write_classes

# Without dropout, whose masks differ between processes, one process and two must reach the same adapters.
PROGRAM = """
    import sys
    from mote_edge.cli import main
    from mote_edge.models.recipe import RECIPES

    RECIPES.update({name: recipe.changed(dropout=0.0) for name, recipe in RECIPES.items()})
    sys.exit(main(sys.argv[1:]))
"""


def torchrun(*arguments):
    launch = ("-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1")
    return process(
        *launch, "--master-port", free_port(), *arguments, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS=1
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_two_processes_give_the_model_of_one(dataset, tmp_path, monkeypatch):
    backbone = save_dinov2(tmp_path / "vit")  # which no process has to import timm for
    (program := tmp_path / "program.py").write_text(textwrap.dedent(PROGRAM))
    # 36 views in batches of 7: the last has one image, so one process has nothing of it.
    recipe = ("--recipe", "tuna-paper", "--epochs", 3, "--batch-size", 7, "--micro-batch", 2)
    command = ("train", "sequence", dataset, "--tasks", 2, "--backbone", backbone, "--device", "cpu", *recipe)
    together = torchrun(program, *command, "--model", tmp_path / "two")
    assert (together.status, together.out.count("saved in")) == (0, 1), together.err
    monkeypatch.setitem(RECIPES, "tuna-paper", RECIPES["tuna-paper"].changed(dropout=0.0))
    must(*command, "--model", tmp_path / "one")
    one, two = (
        model.adapters(model.tasks) for model in map(Model.open, (tmp_path / "one", tmp_path / "two"))
    )
    assert abs(one.up).max() > 1e-3
    torch.testing.assert_close(two, one, atol=1e-5, rtol=1e-3)
    assert (two.up != one.up).any()  # the sums were made in another order, so the work was shared


def as_rank(rank, port, command):
    """Do in a fork what a process of torchrun does, which saves importing torch three more times."""
    place = {"RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    os.environ.update({name: str(value) for name, value in place.items()}, GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    must(*command)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")  # of threads, which the children do not use
@pytest.mark.parametrize("size", [32, 16], ids=["from labels", "distilled"])
def test_two_processes_fit_the_shared_adapter(backbone, tmp_path, monkeypatch, size):
    photos = write_classes(tmp_path / "photos", COLOURS, photos=10)
    command = ("train", "add", photos, "--backbone", backbone, "--device", "cpu", "--epochs", 2)
    command += ("--size", size)
    monkeypatch.setitem(RECIPES, "default", RECIPES["default"].changed(dropout=0.0))
    job, forks = (free_port(), (*command, "--model", tmp_path / "two")), multiprocessing.get_context("fork")
    ranks = [forks.Process(target=as_rank, args=(rank, *job), daemon=True) for rank in range(2)]
    for each in ranks:
        each.start()
    for each in ranks:
        each.join(240)
    assert [each.exitcode for each in ranks] == [0, 0]
    must(*command, "--model", tmp_path / "one")
    one, two = (Model.open(tmp_path / name).load_backbone().shared for name in ("one", "two"))
    torch.testing.assert_close(two, one, atol=1e-4, rtol=1e-2)
    assert (two.up != one.up).any()


def test_bad_input_under_torchrun_is_named_once(tmp_path):
    result = torchrun("-m", "mote_edge", "train", "add", tmp_path / "nowhere", "--model", tmp_path / "model")
    assert (result.status != 0, result.err.count("nowhere does not exist")) == (True, 1)
    assert "team.py" not in result.err
