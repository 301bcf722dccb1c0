import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import pytest
from hypothesis import settings

from mote_edge import MoteError
from mote_edge import cli as command_line
from mote_edge.cli import main
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.runtime.encoder.backends import race
from mote_edge.runtime.stream.health import cameras
from mote_edge.runtime.stream.record import writer
from mote_edge.train.data.held_out import Split
from tests.miniatures import COLOURS, save_backbone, write_classes

ROOT = Path(__file__).parents[1]

# A shell's background job ignores Ctrl-C, and so would every process that these tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spare every later garbage collection the million objects that torch and its like have made."""
    gc.collect()
    gc.freeze()


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def records(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def refused(self, *phrases):
        """Check for one clear error and nothing on standard output."""
        errors = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert (self.status != 0, len(errors), self.out) == (True, 1, ""), self.err
        assert "Traceback" not in self.err
        for phrase in phrases:
            assert phrase in self.err[self.err.index("error: ") :]


def must(*arguments):
    assert main(list(map(str, arguments))) == 0


def process(*arguments, cwd=None, **variables):
    """Run Python in a process of its own."""
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=300)
    return Result(done.returncode, done.stdout, done.stderr)


def without(*modules):
    """Python's arguments for the command line as if some modules were not installed."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))"
    return "-c", f"{hide}; from mote_edge.cli import main; sys.exit(main())"


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def engine_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MOTE_EDGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def _own_record(tmp_path, monkeypatch):
    """A stream keeps its record in the working folder. A slow machine must add no event, and hide none."""
    (here := tmp_path.with_name(f"{tmp_path.name}-here")).mkdir()
    monkeypatch.chdir(here)
    monkeypatch.setattr(writer, "FLUSH_S", 60)
    monkeypatch.setattr(cameras, "EVERY_S", 3600)


@pytest.fixture
def midday():
    """Give a time zone in which it is about noon, and be in it, so that the day does not end in a test."""
    zone = f"GMT{time.gmtime().tm_hour - 12:+d}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        yield f"Etc/{zone}"
    time.tzset()


@pytest.fixture(scope="session", autouse=True)
def _same_backend_everywhere(request):
    """Only `-m gpu` sees a GPU, so that the other tests go the same way on every machine."""
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("markexpr") != "gpu":
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setattr(race, "WORTH_A_RACE_S", 60)  # or a busy machine would sometimes get OpenVINO
        yield


@pytest.fixture(scope="session", autouse=True)
def _spare_repeated_work():
    """Savings that change no result. A test's child processes make none of them, so all still runs there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # no test can tell whether a file has reached the disk
        # Other tests have the other cores, and threads that wait for one spin.
        patch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
        cv2.setNumThreads(1)
        patch.setattr(command_line, "_parser", cache(command_line._parser))
        yield


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return save_backbone(tmp_path_factory.mktemp("backbone") / "miniature")


@pytest.fixture(scope="session")
def dinov2():
    """The real default backbone. Offline, its tests skip, except in CI."""
    try:
        return find_backbone("dinov2-small")
    except MoteError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    write_classes(folder / "train", COLOURS)
    write_classes(folder / "test", COLOURS, photos=2, seed=50)
    return folder


@pytest.fixture(scope="session")
def fine_backbone(tmp_path_factory):
    """Its 16 x 16 patches are enough for thinning and for the cascade, as the default backbone's are."""
    shape = {"patch_size": 2, "embed_dim": 32, "depth": 4, "num_heads": 2}
    return save_backbone(tmp_path_factory.mktemp("backbone") / "fine", **shape)


@contextmanager
def an_expert_for_every_task():
    """Train and keep routed experts, although plain colours leave them nothing to gain."""

    def first_of_each(classes, seed):
        training = {name: photos[1:] for name, photos in classes.items()}
        return Split(training, {name: photos[:1] for name, photos in classes.items()})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mote_edge.train.trainer.hold_out", first_of_each)
        patch.setattr("mote_edge.train.routed_expert._Score.leaves_room", True)
        patch.setattr("mote_edge.train.routed_expert._Score.beats", lambda *_: True)
        patch.setattr("mote_edge.train.routed_expert._VIEWS_AN_EPOCH", 16)
        yield


@pytest.fixture(scope="session")
def models(tmp_path_factory, backbone, fine_backbone, dataset):
    """A model of three tasks, with "routed" experts (the default) or "full" ones. Tests copy it."""

    @cache
    def make(kind):
        folder = tmp_path_factory.mktemp("model")
        flags = {"routed": (fine_backbone,), "full": (backbone, "--experts", "full")}[kind]
        flags = ("--backbone", *flags, "--model", folder, "--epochs", 3, "--device", "cpu")
        with an_expert_for_every_task():
            must("train", "sequence", dataset, "--tasks", 3, *flags)
        return folder

    return make


@pytest.fixture(scope="session")
def bundles(tmp_path_factory, models):
    from mote_edge.export.writer import export_bundle
    from mote_edge.models.store.model import Model

    @cache
    def make(kind="routed", precision="auto", tasks=3):
        model, folder = Model.open(models(kind)), tmp_path_factory.mktemp("bundle")
        return export_bundle(model, folder, tasks=tasks, precision=precision).bundle.folder

    return make


@pytest.fixture(scope="session")
def model(models):
    return models("routed")


@pytest.fixture(scope="session")
def bundle(bundles):
    return bundles()


@pytest.fixture(scope="session")
def blank(tmp_path_factory, backbone):
    """A bundle with no classes, as `teach` makes it. Tests copy it."""
    from mote_edge.first_bundle import ensure_bundle

    ensure_bundle(folder := tmp_path_factory.mktemp("blank"), backbone=str(backbone))
    return folder


@pytest.fixture(scope="session")
def releases(tmp_path_factory, backbone):
    """A shop's model and its bundles: apple and lime; then milk and oil too; and both at another size."""
    from mote_edge import ModelFolder
    from tests.shelves import shelf

    root = tmp_path_factory.mktemp("releases")
    fruit, more = (
        shelf(root / "fruit", 6, apple="red", lime="green"),
        shelf(root / "more", 6, milk="blue", oil="yellow"),
    )
    model, larger = (
        ModelFolder(root / name, backbone=backbone, epochs=1, size=size)
        for name, size in (("model", 32), ("larger", 40))
    )
    model.add(fruit)
    model.export(root / "first")
    shutil.copytree(root / "model", root / "first-model")
    model.add(more)
    model.export(root / "second")
    larger.add(fruit)
    larger.export(root / "other-size")
    return root


@pytest.fixture(scope="session")
def boxed(tmp_path_factory):
    """A YOLO folder of discs, with one empty scene."""
    from tests.discs import TAUGHT, alone, write_yolo

    scenes = [things for colour in TAUGHT for things in alone(colour)]
    return write_yolo(tmp_path_factory.mktemp("boxed"), [*scenes, []])


@pytest.fixture(scope="session")
def finding_bundle(tmp_path_factory, blank, boxed):
    """A device that was taught from `boxed`. Tests copy it."""
    folder = shutil.copytree(blank, tmp_path_factory.mktemp("finding") / "bundle")
    must("teach", boxed, "--bundle", folder, "--backend", "onnxruntime", "--threads", 1)
    return folder


@pytest.fixture(scope="session")
def inspecting_bundle(tmp_path_factory, blank):
    """A device that inspects red and blue plates, and only labels green ones. Tests copy it."""
    from tests.parts import write_plates

    root = tmp_path_factory.mktemp("inspecting")
    flags = "--bundle", shutil.copytree(blank, root / "bundle"), "--backend", "onnxruntime", "--threads", 1
    for colour in ("red", "blue"):
        write_plates(root / "good" / colour, colour)
    must("teach", root / "good", "--inspect", *flags)
    must("teach", "--class", "green", *write_plates(root / "green", "green"), *flags)
    return root / "bundle"
