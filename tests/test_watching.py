import ctypes
import gc
import os
import re
import shutil
import sys
import threading
import time
import types
import weakref
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from mote_edge import Classifier, MoteError
from mote_edge.export.writer import export_bundle
from mote_edge.models.store.model import Model
from mote_edge.runtime.device import watching
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.device.sharing import install
from mote_edge.runtime.device.watching import Watcher
from mote_edge.runtime.encoder.backends import cache
from mote_edge.runtime.package.install import rollback
from mote_edge.runtime.stream.loop import Stream, StreamSettings
from mote_edge.runtime.stream.output import Output, StreamEndedError
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.settings import SourceSettings
from tests import fake_cuda
from tests.conftest import ROOT, must
from tests.deliveries import edited, flip, id_of, key_pair, signed, update, with_array
from tests.fake_tensorrt import make_tensorrt
from tests.miniatures import COLOURS, contents, picture, write_photo, write_video
from tests.servers import eventually

pytest_plugins = ["tests.stream_fixtures"]


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(watching, "LOOK_EVERY_S", 0.02)
    monkeypatch.setattr(watching, "SETTLED_AFTER_S", 0.1)


_ONE_ENGINE = pytest.mark.parametrize("kind", ["full"])
"""A fake engine cannot outlive its graph's file, as the unchanged passes of a routed bundle would have it."""


@pytest.fixture
def kind():
    return "routed"


@pytest.fixture
def old(bundles, kind):
    return bundles(kind, tasks=2)


@pytest.fixture
def bundle(bundles, kind):
    return bundles(kind)


@pytest.fixture
def device(old, tmp_path):
    return shutil.copytree(old, tmp_path / "device")


@pytest.fixture
def watch(request, device):
    def watch(backend="onnxruntime", folder=device, **settings):
        watcher = Watcher(folder, Setup(backend, 1), watch=True, **settings)
        request.addfinalizer(watcher.close)
        return watcher

    return watch


def copy_over(bundle, folder):
    """As `cp` does, into the files that are there. The manifest goes last."""
    for path in sorted(bundle.iterdir(), key=lambda path: path.name == "manifest.json"):
        shutil.copyfile(path, folder / path.name)


def arrive(bundle, folder):
    """As `rsync --delay-updates` does: each file appears whole, and the manifest last."""
    for path in sorted(bundle.iterdir(), key=lambda path: path.name == "manifest.json"):
        shutil.copyfile(path, folder / ".arriving").replace(folder / path.name)


def news(watcher):
    (happened,) = eventually(watcher.poll)
    return happened


def label(watcher, colour):
    return watcher.pipeline.classify(picture(colour, 80)).label


def test_three_tasks_and_a_damaged_bundle_arrive_while_streaming(model, bundles, tmp_path, engine_cache):
    grown = shutil.copytree(model, tmp_path / "model")
    write_photo(tmp_path / "photos" / "grey" / "0.png", np.full((48, 64, 3), 128, np.uint8))
    must("train", "add", tmp_path / "photos", "--model", grown, "--epochs", 0)
    weeks = [*(bundles(tasks=tasks) for tasks in (1, 2, 3)), tmp_path / "fourth"]
    export_bundle(Model.open(grown), weeks[3])
    device, damaged = (
        shutil.copytree(weeks[0], tmp_path / "device"),
        shutil.copytree(weeks[2], tmp_path / "bad"),
    )
    flip(next(damaged.glob("adapters-*")))
    arrivals = [
        lambda: install([update(weeks[0], weeks[1], tmp_path / "update")], device),
        lambda: arrive(damaged, device),
        lambda: install([weeks[2]], device),
        lambda: export_bundle(Model.open(grown), device),
    ]
    log, retired, deliverers = [], [], []

    class Script(Output):
        """Start the next arrival after five frames of quiet. The film plays in real time."""

        quiet = 0

        def write(self, labelled):
            log.append(labelled)
            self.quiet += 1
            if self.quiet == 5:
                if not arrivals:
                    raise StreamEndedError
                retired.append(
                    (weakref.ref(watcher.pipeline.decider), weakref.ref(watcher.pipeline.runner._session))
                )
                deliverers.append(threading.Thread(target=arrivals.pop(0)))
                deliverers[-1].start()
            time.sleep(0.05)

        def announce(self, happened):
            if happened["event"].startswith("model_"):
                log.append(happened)
                deliverers[-1].join()
                self.quiet = 0

    film = write_video(tmp_path / "film.mp4", list(COLOURS) * 200)
    with (
        closing(Feeds([SourceSettings(str(film))])) as feeds,
        closing(Watcher(device, Setup("onnxruntime", 1), watch=True)) as watcher,
    ):
        Stream(feeds, watcher, [Script()], StreamSettings()).run()
        last_engine = watcher.pipeline.runner._session  # which a task with no expert does not change
        assert [each() for pair in retired for each in pair] == [None] * 7 + [last_engine]
        if sys.platform == "linux":
            mapped = [
                line for line in Path("/proc/self/maps").read_text().splitlines() if str(tmp_path) in line
            ]
            assert not [line for line in mapped if str(device) in line or "adapters" in line]
    events, frames = ([each for each in log if isinstance(each, dict) == kind] for kind in (True, False))
    assert [(each["event"], each.get("bundle")) for each in events] == [
        ("model_updated", id_of(weeks[1])),
        ("model_rejected", None),
        *(("model_updated", id_of(week)) for week in weeks[2:]),
    ]
    assert ("adapters-" in events[1]["cause"], events[1]["serving"]) == (True, id_of(weeks[1]))
    assert [each.frame.index for each in frames] == list(range(len(frames)))
    alone = {id_of(week): Pipeline(week, Setup("onnxruntime", 1)) for week in weeks}
    serving = id_of(weeks[0])
    for each in log:
        if isinstance(each, dict):
            serving = each.get("bundle", serving)
        else:
            assert (each.bundle, each.prediction) == (serving, alone[serving].classify(each.frame.picture))
    (kept,) = engine_cache.iterdir()
    assert contents(kept) == contents(weeks[3])


def heap_in_use():
    """The bytes that malloc has given out, to ONNX Runtime too. A busy machine does not change them."""

    class Heap(ctypes.Structure):
        _fields_ = [("figures", ctypes.c_size_t * 10)]

    if not (inspect := getattr(ctypes.CDLL(None), "mallinfo2", None)):
        pytest.skip("this C library has no mallinfo2")
    inspect.restype = Heap
    gc.collect()
    figures = inspect().figures
    return figures[4] + figures[7]  # hblkhd and uordblks


def test_memory_returns_to_its_level_after_each_swap(watch, old, bundle, device, tmp_path):
    watcher, levels = watch(), []
    faulty = FAULTY["self-test"](bundle, tmp_path / "faulty")
    for _ in range(4):
        for each in (bundle, faulty, old):
            arrive(each, device)
            assert news(watcher)["event"] == ("model_rejected" if each == faulty else "model_updated")
            label(watcher, "red")
        levels.append(heap_in_use())
    with closing(Pipeline(old, Setup("onnxruntime", 1))) as another:
        another.classify(picture("red"))
        one_model = heap_in_use() - levels[-1]
    # A leak shows in every round. Python's own tables grow in one now and then.
    assert np.diff(levels).min() < one_model / 20


def test_the_command_swaps_refuses_and_comes_back_after_a_restart(start, camera, old, bundle, tmp_path):
    private, public = key_pair(tmp_path)
    device = signed(old, tmp_path / "signed", private)
    flags = ("--bundle", device, "--source", camera.url, "--watch", "--trust", public)
    running = start(*flags)
    assert running.next(event=None)["bundle"] == id_of(old)
    install([signed(bundle, tmp_path / "new", private)], device)
    assert running.next(event="model_updated")["previous"] == id_of(old)
    install([old], device)
    assert "no signature" in running.next(event="model_rejected")["cause"]
    assert (running.next(event=None)["bundle"], running.stop()) == (id_of(bundle), 0)
    running = start(*flags)
    assert (
        running.next(event="model_rejected")["serving"] == running.next(event=None)["bundle"] == id_of(bundle)
    )


def test_trust_holds_without_watching(cli, bundle, tmp_path):
    photo = write_photo(tmp_path / "a.png", picture("red"))
    cli("stream", "--bundle", bundle, "--source", photo, "--trust", key_pair(tmp_path)[1]).refused(
        "no signature"
    )


def _flipped(bundle, folder):
    flip(next(shutil.copytree(bundle, folder).glob("adapters-*")))
    return folder


FAULTY = {
    "adapters-.* checksum": _flipped,
    "version 99": lambda *places: edited(*places, lambda content: content.update(version=99)),
    "self-test": lambda *places: with_array(*places, "probe-outputs", "class_tokens", np.negative),
    "not numbers": lambda *places: with_array(*places, "statistics", "wide.means", lambda x: x * np.nan),
    "ValueError": lambda *places: with_array(*places, "statistics", "wide.means", lambda x: x[:, :3]),
}


@pytest.mark.parametrize("cause", FAULTY)
def test_the_last_bundle_that_passed_goes_on_serving(watch, old, bundle, device, tmp_path, cause):
    watcher, before = watch(), Pipeline(old, Setup(threads=1)).classify(picture("red"))
    arrive(FAULTY[cause](bundle, tmp_path / "faulty"), device)
    for each in (lambda: watcher, watch):  # the second is a restart
        rejected = news(serving := each())
        assert (rejected["event"], rejected["serving"]) == ("model_rejected", id_of(old))
        assert re.search(cause, rejected["cause"])
        assert serving.pipeline.classify(picture("red")) == before
    arrive(bundle, device)
    assert (news(watcher)["bundle"], label(watcher, "pink")) == (id_of(bundle), "pink")


def test_with_nothing_kept_the_fault_is_the_error(watch, device):
    flip(next(device.glob("graph-*")))
    with pytest.raises(MoteError, match=f"{device} is damaged: graph-"):
        watch()


def test_emptying_the_watched_files_does_not_touch_the_running_model(watch, old, bundle, device):
    watcher = watch()
    before = watcher.pipeline.classify(picture("red"))
    for path in device.iterdir():
        os.truncate(path, 0)
    assert watcher.pipeline.classify(picture("red")) == before
    shutil.rmtree(device)
    assert news(watch())["serving"] == id_of(old)
    device.mkdir()
    copy_over(bundle, device)
    eventually(lambda: watcher.poll() and watcher.pipeline.bundle.id == id_of(bundle))


def test_a_stalled_copy_is_reported_once_and_taken_when_whole(watch, bundle, device):
    watcher, events = watch(), []
    shutil.copyfile(bundle / "manifest.json", device / ".arriving").replace(device / "manifest.json")
    events.append(news(watcher))
    for path in sorted(set(bundle.iterdir()) - {bundle / "manifest.json"}):
        if not (device / path.name).exists():
            (device / f".{path.name}.Xy12Ab").write_bytes(path.read_bytes())
            time.sleep(0.2)
            (device / f".{path.name}.Xy12Ab").replace(device / path.name)
    events.append(news(watcher))
    assert [each["event"] for each in events] == ["model_rejected", "model_updated"]


def test_a_copy_that_keeps_moving_is_not_reported(watch, bundle, device, monkeypatch):
    monkeypatch.setattr(watching, "SETTLED_AFTER_S", 600)
    watcher = watch()
    for path in sorted(bundle.iterdir(), key=lambda path: path.name != "manifest.json"):
        shutil.copyfile(path, device / path.name)
        time.sleep(0.06)
    assert news(watcher)["event"] == "model_updated"


def test_a_passing_fault_is_tried_again(watch, bundle, device, monkeypatch):
    monkeypatch.setattr(watching, "FIRST_RETRY_S", 0.05)
    watcher = watch()
    with monkeypatch.context() as patch:
        patch.setattr(watching, "Pipeline", lambda *_: bytes(2**60))
        arrive(bundle, device)
        assert news(watcher)["cause"] == "MemoryError()"
    assert news(watcher)["event"] == "model_updated"


def test_prototypes_and_names_alone_keep_the_runner(watch, old, device, tmp_path):
    watcher = watch()
    runner, first = watcher.pipeline.runner, watcher.pipeline.classes[0][0].name
    moved = with_array(old, tmp_path / "moved", "statistics", "wide.means", lambda means: means * 1.01)
    moved = with_array(
        moved, tmp_path / "rounded", "probe-outputs", "class_tokens", lambda each: each * 1.00001
    )
    arrive(
        edited(moved, tmp_path / "named", lambda m: m["tasks"][0]["classes"][0].update(name="new")), device
    )
    assert (news(watcher)["new_engine"], watcher.pipeline.runner, label(watcher, first)) == (
        False,
        runner,
        "new",
    )


def test_the_running_graph_is_no_way_round_the_self_test(watch, old, device, tmp_path):
    watcher = watch()
    arrive(FAULTY["self-test"](old, tmp_path / "faulty"), device)
    assert "self-test" in news(watcher)["cause"]
    assert watch().pipeline.bundle.id == id_of(old)


def test_a_link_that_is_pointed_at_a_read_only_release(watch, old, bundle, device, tmp_path):
    link, release = tmp_path / "current", shutil.copytree(bundle, tmp_path / "release")
    link.symlink_to(device)
    release.chmod(0o555)
    watcher = watch(folder=link)
    (tmp_path / "next").symlink_to(release)
    (tmp_path / "next").replace(link)
    assert (news(watcher)["bundle"], contents(release)) == (id_of(bundle), contents(bundle))
    release.chmod(0o755)


def test_without_a_cache_it_warns_and_still_swaps(watch, bundle, device, engine_cache, caplog):
    engine_cache.write_text("a file")
    watcher = watch()
    install([bundle], device)
    assert (news(watcher)["event"], "cannot keep a copy" in caplog.text) == ("model_updated", True)


def test_copies_are_kept_for_only_so_many_folders(watch, old, tmp_path, engine_cache, monkeypatch):
    monkeypatch.setattr(cache, "KEPT_BUNDLES", 2)
    for name in "abc":
        watch(folder=shutil.copytree(old, tmp_path / name)).close()
    assert len(list(engine_cache.iterdir())) == 2


def test_a_classifier_follows_installations_and_rollbacks(old, bundle, device):
    events, threads = [], threading.active_count()
    with Classifier(device, watch=True, on_event=events.append) as classifier:
        for change, new in ((lambda: install([bundle], device), bundle), (lambda: rollback(device), old)):
            change()
            eventually(lambda: classifier.classify(picture("red")) and events)
            assert events.pop()["bundle"] == classifier.bundle_id == id_of(new)
        assert len(classifier.labels) == 4
    assert threading.active_count() <= threads


def test_a_listed_class_may_arrive_later(cli, old, bundle, device, tmp_path):
    with Classifier(old) as before, Classifier(bundle) as after:
        known, later = before.labels[0], after.labels[-1]
    with pytest.raises(MoteError, match=later):
        Classifier(device, only=[known, later])
    with Classifier(device, only=[known, later], threshold=0, watch=True) as classifier:
        assert classifier.classify(picture(later)).label == known
        install([bundle], device)
        eventually(lambda: classifier.classify(picture(later)).label == later)
    photo = write_photo(tmp_path / "a.png", picture(later))
    (record,) = cli("classify", photo, "--bundle", device, "--except", later, "--json").records
    assert later not in [each["label"] for each in record["top"]]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """A fake GPU, here and in the process that builds engines, where `machine.child` is run first."""
    gpu, fakes = fake_cuda.Gpu(), tmp_path / "fakes"
    monkeypatch.setitem(sys.modules, "cuda.bindings", types.SimpleNamespace(runtime=fake_cuda.Runtime(gpu)))
    monkeypatch.setitem(sys.modules, "tensorrt", make_tensorrt(gpu))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (fakes, ROOT, ROOT / "src"))))
    fakes.mkdir()
    machine = sys.modules["tensorrt"]._machine
    machine.child = lambda code: (fakes / "tensorrt.py").write_text(
        "import os, sys, time, types\n"
        "from tests import fake_cuda, fake_tensorrt\n"
        "gpu = fake_cuda.Gpu()\n"
        "sys.modules['cuda.bindings'] = types.SimpleNamespace(runtime=fake_cuda.Runtime(gpu))\n"
        "sys.modules['tensorrt'] = api = fake_tensorrt.make_tensorrt(gpu)\n"
        f"{code}\n"
    )
    return machine


@_ONE_ENGINE
def test_an_engine_is_built_in_another_process(machine, watch, bundle, device):
    machine.child("")
    watcher = watch("auto")
    install([bundle], device)
    assert (news(watcher)["backend"], label(watcher, "pink"), len(machine.builds)) == ("tensorrt", "pink", 1)
    assert machine.freed[-3:] == ["IExecutionContext", "ICudaEngine", "Runtime"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("api._machine.on_step = lambda: os.kill(os.getpid(), 9)", "ended by signal 9"),
        ("api._machine.spoil = 'nan'", "the new engine failed its self-test"),
    ],
)
@_ONE_ENGINE
def test_a_failed_build_neither_ends_the_stream_nor_moves_it_to_the_cpu(
    machine, watch, old, bundle, device, engine_cache, code, cause
):
    machine.child(code)
    watcher = watch("auto")
    install([bundle], device)
    assert cause in news(watcher)["cause"]
    watcher.close()
    next(engine_cache.glob("*.engine")).unlink()  # a fake engine names its graph's file, which has moved
    restarted = watch("auto")
    assert cause in news(restarted)["cause"]
    assert (restarted.pipeline.bundle.id, restarted.pipeline.backend) == (id_of(old), "tensorrt")


@_ONE_ENGINE
def test_closing_ends_a_build(machine, watch, bundle, device, tmp_path):
    mark = tmp_path / "pid"
    machine.child(f"print(os.getpid(), file=open({str(mark)!r}, 'w'), flush=True); time.sleep(300)")
    watcher = watch("auto")
    install([bundle], device)
    child = int(eventually(lambda: mark.exists() and mark.read_text().strip()))
    watcher.close()
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_an_unwatched_bundle_is_not_mapped_so_a_copy_over_it_cannot_end_the_process(bundles, tmp_path):
    device = shutil.copytree(bundles(precision="fp32"), tmp_path / "device")
    with closing(Watcher(device, Setup("onnxruntime", 1), watch=False)) as watcher:
        assert watcher.pipeline.classify(picture("red")).label == "red"
        assert str(device) not in Path("/proc/self/maps").read_text()
