"""The product as a user meets it: through real processes, from a checkout and from a wheel."""

import shutil
import subprocess
import sys
import zipfile

import cv2
import pytest

from tests.conftest import ROOT, must, process, without
from tests.miniatures import contents, picture, save_dinov2, write_photo, write_video

FOLDERS = ("runtime", "models", "train", "export")
TRAIN_EXTRA = ("torch", "torchvision", "timm", "matplotlib", "scipy")


def test_from_photos_to_a_stream(dataset, tmp_path):
    backbone = save_dinov2(tmp_path / "vit")  # like the default one, it needs no timm

    def mote_edge(*arguments):
        return process("-m", "mote_edge", *arguments, cwd=tmp_path, HF_HUB_OFFLINE=1)

    assert (
        mote_edge("train", "sequence", dataset, "--tasks", 3, "--backbone", backbone, "--epochs", 2).status
        == 0
    )
    folders = ("--model", tmp_path / "mote-model", "--bundle", tmp_path / "mote-bundle")
    exported = process("-m", "export", "build", "--tasks", 3, *folders, cwd=ROOT, HF_HUB_OFFLINE=1)
    assert "mote-edge export engine" in exported.out
    video = write_video(tmp_path / "clip.mp4", ["cyan", "red", "pink"])
    streamed = process(ROOT / "runtime" / "run_stream.py", "--source", video, "--json", cwd=tmp_path)
    assert [each["label"] for each in streamed.records] == ["cyan", "red", "pink"]
    assert mote_edge("eval", dataset / "test", "--json").records[0]["accuracy"] == 1
    assert mote_edge("bench", "--json").records[0]["tasks"] == 3


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel, built by way of a source distribution, and unpacked."""
    folder = tmp_path_factory.mktemp("wheel")
    ignored = shutil.ignore_patterns(".*", "build", "dist", "mote-*", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=ignored)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder]
    subprocess.run(build, cwd=folder / "source", check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_the_whole_tree_under_one_name(installed):
    expected = {path.relative_to(ROOT) for name in FOLDERS for path in (ROOT / name).rglob("*.py")}
    expected |= {path.relative_to(ROOT / "src" / "mote_edge") for path in (ROOT / "src").rglob("*.py")}
    assert {path.relative_to(installed / "mote_edge") for path in installed.rglob("*.py")} == expected
    assert (installed / "mote_edge" / "py.typed").exists()


def test_the_wheel_streams_without_the_train_extra(installed, bundles, dataset, tmp_path):
    here = {"cwd": tmp_path, "PYTHONPATH": installed}
    assert str(installed) in process("-c", "import mote_edge; print(mote_edge.__file__)", **here).out
    streamed = process(
        *without(*TRAIN_EXTRA, "onnx", "huggingface_hub"),
        "stream",
        "--source",
        dataset / "test" / "red",
        "--bundle",
        bundles("full"),  # as routed experts need onnx
        "--json",
        **here,
    )
    assert [each["label"] for each in streamed.records] == ["red", "red"]


@pytest.mark.parametrize(
    ("command", "hidden", "extra"),
    [
        (("train", "add", "photos"), TRAIN_EXTRA, "train"),
        (("export", "build", "--model", ROOT / "tests" / "formats" / "3" / "model"), TRAIN_EXTRA, "train"),
        (("teach", "--class", "a", ROOT / "tests" / "formats" / "1" / "photo.png"), ("onnx",), "teach"),
        (("demo",), TRAIN_EXTRA, "train"),
        (("classify", "a.jpg"), ("cv2",), "cpu"),
    ],
)
def test_a_missing_extra_is_named(command, hidden, extra, tmp_path):
    process(*without(*hidden), *command, cwd=tmp_path).refused(f'pip install ".[{extra}]"')


def test_a_library_that_does_not_load_is_named(bundle, tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    process("-m", "mote_edge", "bench", "--bundle", bundle, PYTHONPATH=tmp_path).refused("libGL.so.1")


def test_a_missing_backend_is_named(bundle):
    process(*without("onnxruntime", "openvino"), "bench", "--bundle", bundle).refused(
        "no backend", 'pip install ".[cpu]"'
    )


def frames_in(video):
    return int(cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT))


def test_the_demo_draws_its_own_pictures_and_runs_again_on_the_users(cli, backbone, dataset, tmp_path):
    flags = ("--out", tmp_path / "demo", "--backbone", backbone)
    drawn = cli("demo", *flags).out
    assert ("draws its own pictures" in drawn, drawn.count("and exported")) == (True, 3)
    assert frames_in(tmp_path / "demo" / "annotated.mp4") == 90
    assert cv2.imread(str(tmp_path / "demo" / "accuracy.png")).std() > 0
    assert "one with a crack:  " in drawn
    assert cv2.imread(str(tmp_path / "demo" / "defect.jpg")).std() > 0
    for data in (dataset, dataset / "train"):
        assert cli("demo", "--data", data, *flags).out.count("100% right") == 3
        assert frames_in(tmp_path / "demo" / "annotated.mp4") == 60


def test_the_demo_teaches_without_torch_and_keeps_what_a_user_then_taught(cli, dataset, tmp_path):
    demo = (
        "demo",
        "--teach",
        "--data",
        dataset,
        "--out",
        tmp_path / "demo",
        "--backbone",
        save_dinov2(tmp_path / "vit"),
    )
    assert process(*without(*TRAIN_EXTRA), *demo).out.count("100% right") == 3
    assert frames_in(tmp_path / "demo" / "annotated.mp4") == 60
    must(*demo)
    must("teach", "--class", "mine", dataset / "test" / "red", "--bundle", tmp_path / "demo" / "bundle")
    cli(*demo).refused("has changed")


def test_the_demo_keeps_its_model_once_a_user_has_added_to_it(cli, backbone, dataset, tmp_path):
    demo = ("demo", "--data", dataset, "--out", tmp_path / "demo", "--backbone")
    must(*demo, backbone)
    cli(*demo, "typo").refused("no backbone")
    write_photo(tmp_path / "more" / "mine" / "a.png", picture("red"))
    assert "4 tasks" in cli("train", "add", tmp_path / "more", "--model", tmp_path / "demo" / "model").out
    before = contents(tmp_path / "demo")
    cli(*demo, backbone).refused("has changed")
    assert contents(tmp_path / "demo") == before


def test_the_demo_clears_nothing_of_the_users(cli, model, tmp_path):
    shutil.copytree(model, tmp_path / "mine" / "model")
    cli("demo", "--out", tmp_path / "mine").refused("not the demo's")
    assert contents(tmp_path / "mine" / "model") == contents(model)
