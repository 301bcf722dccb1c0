"""The small pass before the full one, on a miniature that is wide enough for int8."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
import safetensors.torch
import timm
import torch

from mote_edge import Classifier, ModelFolder
from mote_edge.export.cnn_graphs import SmallGraph
from mote_edge.export.probes import probe_pixels
from mote_edge.export.reference import in_numpy
from mote_edge.models.backbone.checkpoints import CNN_FILE
from mote_edge.models.backbone.cnn import MEAN, STD
from mote_edge.models.backbone.cnn_network import small_pass
from mote_edge.models.backbone.reading import Reading
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.statistics import Moments
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.encoder.backends import self_test as self_tests
from mote_edge.runtime.encoder.backends.choice import open_runner
from mote_edge.runtime.encoder.backends.runner import RunnerOptions
from mote_edge.runtime.encoder.backends.tensorrt.builder import build_engine
from mote_edge.runtime.encoder.backends.tensorrt.library import wrap
from mote_edge.runtime.encoder.encoder import Encoder
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.heads.label import cascade
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.integrations.video import open_video
from mote_edge.runtime.package.bundle import Bundle
from tests.conftest import must, process, without
from tests.miniatures import (
    load_backbone,
    manifest,
    picture,
    save_backbone,
    save_cnn,
    write_classes,
    write_photo,
    write_video,
)

TAUGHT = ("red", "green", "blue")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("cascade")
    backbone = save_backbone(root / "backbone", img_size=64, patch_size=4, embed_dim=192, depth=3)
    model = ModelFolder(root / "model", backbone=backbone, size=64)
    model.add(write_classes(root / "photos", TAUGHT, photos=6))
    model.export(root / "auto")
    model.export(root / "fp32", precision="fp32")
    return root


@pytest.fixture
def never_sure(monkeypatch):
    monkeypatch.setattr(cascade, "_LEAST_NEARNESS", (9, 9))


@pytest.fixture
def full_passes(monkeypatch):
    seen, full = [], Encoder.full
    monkeypatch.setattr(Encoder, "full", lambda self, pixels: seen.extend(pixels) or full(self, pixels))
    return seen


def answers(folder, pictures, **choices):
    with closing(Pipeline(folder, Setup(threads=1, choices=Choices(**choices)))) as pipeline:
        return pipeline.stages.answers(pictures)


@pytest.fixture(scope="module")
def between(root):
    """The blend of two classes that the model is least sure of."""
    red, blue = picture("red", 70), picture("blue", 71)
    blends = [cv2.addWeighted(red, share, blue, 1 - share, 0) for share in np.linspace(0.3, 0.7, 41)]
    return blends[np.argmin([each.prediction.confidence for each in answers(root / "auto", blends)])]


def test_only_an_unsure_picture_takes_the_full_pass(root, between, full_passes):
    found = answers(root / "auto", [picture("red", 60), between, picture("blue", 61)])
    assert [each.stage for each in found] == ["small", "full", "small"]
    assert [each.prediction.label for each in found[::2]] == ["red", "blue"]
    assert len(full_passes) == 1
    alone = answers(root / "auto", [between])[0].prediction
    assert found[1].prediction.confidence == pytest.approx(alone.confidence, abs=1e-3)


def test_the_cnn_is_timms_in_the_graph_and_in_training(tmp_path):
    torch.manual_seed(0)
    theirs, pixels = timm.create_model("mobilenetv3_large_100"), probe_pixels(64)
    images = ((torch.from_numpy(pixels) / 255 - torch.tensor(MEAN)) / torch.tensor(STD)).permute(0, 3, 1, 2)
    for _ in range(20):  # which gives the batch norms their statistics
        theirs(images)
    folder = save_backbone(tmp_path / "vit")
    safetensors.torch.save_file(theirs.state_dict(), folder / CNN_FILE)
    small = load_backbone(folder, reading=Reading(small_size=64)).for_small_pass()
    ours = in_numpy(SmallGraph(small, "fp32"), pixels)["small"]
    last = theirs.eval().forward_features(images).mean(dim=(2, 3)).detach().numpy()
    assert ours[:, 0, -small.colours.width - 960 : -small.colours.width] == pytest.approx(
        unit(last), abs=1e-4
    )
    assert small_pass(small, torch.from_numpy(pixels), torch.device("cpu")) == pytest.approx(ours, abs=1e-4)


def test_a_backbone_folder_without_the_cnn_gives_a_bundle_that_takes_the_full_pass(root, cli, tmp_path):
    folder = save_backbone(tmp_path / "vit")
    flags = "teach", root / "photos", "--backbone", folder, "--bundle", tmp_path / "bundle"
    (folder / CNN_FILE).write_text("not weights")
    cli(*flags).refused(CNN_FILE, "MobileNetV3")
    (folder / CNN_FILE).unlink()
    assert "there is no small CNN" in cli(*flags).err
    (found,) = answers(tmp_path / "bundle", [picture("red", 60)])
    assert (found.prediction.label, found.stage) == ("red", "full")

    must(
        "teach",
        root / "photos/red",
        "--class",
        "red",
        "--backbone",
        save_cnn(folder),
        "--bundle",
        tmp_path / "new",
    )
    shutil.rmtree(tmp_path / "new/.taught")
    shutil.copytree(tmp_path / "bundle/.taught", tmp_path / "new/.taught")
    (found,) = answers(tmp_path / "new", [picture("green", 60)])  # from the pictures that were kept
    assert (found.prediction.label, found.stage) == ("green", "small")


def test_the_threshold_changes_no_stage_and_no_confidence(root):
    (sure,) = answers(root / "auto", [picture("red", 60)])
    (stricter,) = answers(root / "auto", [picture("red", 60)], threshold=(1 + sure.prediction.confidence) / 2)
    assert (sure.stage, stricter.stage, stricter.prediction.state) == ("small", "small", "unknown")
    assert stricter.prediction.top == sure.prediction.top


def test_a_rule_of_ones_own_sees_the_full_pass(root):
    (found,) = answers(root / "auto", [picture("red")], rule=lambda f, k: f.class_token @ k.prototypes.T)
    assert found.stage == "full"


def test_all_passes_are_one_valid_onnx_file_over_one_copy_of_the_weights(root):
    (graph,) = (root / "auto").glob("*.onnx")
    onnx.checker.check_model(graph)
    assert [each.name for each in onnx.load(graph).graph.input] == ["pixels"]
    weights = next((root / "auto").glob("backbone-*")).stat().st_size
    assert weights < 1.15 * sum(each.stat().st_size for each in (root / "backbone").iterdir())


@pytest.mark.parametrize(("folder", "precision"), [("auto", "int8"), ("fp32", "fp32")])
def test_a_cpu_takes_int8_unless_fp32_was_asked_for(root, cli, folder, precision):
    (timing,) = cli("bench", "--bundle", root / folder, "--frames", 2, "--batch", 1, "--json").records
    assert (timing["precision"], manifest(root / folder)["precision"]) == (precision, "fp32")
    assert timing["stage_shares"] == {"small": 0, "full": 1, "expert": 0}  # the drawn frame is the worst case


def test_bench_counts_the_stages_of_real_photos(root, cli):
    flags = "--frames", 4, "--batch", 1, "--images", root / "photos", "--json"
    (timing,) = cli("bench", "--bundle", root / "auto", *flags).records
    assert timing["stage_shares"]["small"] == 1
    assert timing["mean_ms_by_stage"] == {"small": timing["latency_ms"]["mean"]}


def test_int8_made_at_loading_is_that_of_an_int8_bundle(root, between, tmp_path):
    must("export", "build", "--model", root / "model", "--bundle", tmp_path, "--precision", "int8")
    assert answers(tmp_path, [between, picture("red")]) == answers(root / "auto", [between, picture("red")])


def test_int8_that_fails_its_self_test_gives_way_to_fp32(root, between, monkeypatch, caplog):
    monkeypatch.setitem(self_tests.TOLERANCE, "int8", 1e-6)
    assert answers(root / "auto", [between]) == answers(root / "fp32", [between])
    assert "running in fp32" in caplog.text


def test_a_device_without_onnx_labels_by_the_full_pass(root):
    result = process(
        *without("onnx"), "classify", root / "photos/red/0.png", "--bundle", root / "auto", "--json"
    )
    assert result.records[0]["label"] == "red"
    assert "every picture takes the full pass" in result.err


def test_an_export_that_keeps_its_settings_keeps_auto(root, tmp_path):
    for folder in ("auto", "fp32"):
        ModelFolder(root / "model").export(shutil.copytree(root / folder, tmp_path / folder))
        assert manifest(tmp_path / folder) == manifest(root / folder)


def test_openvino_and_tensorrt_take_the_small_pass(root):
    small = Bundle.open(root / "auto").for_pass("small")
    pytest.importorskip("openvino")
    open_runner(small, "openvino", RunnerOptions())[1].close()
    assert build_engine(wrap(pytest.importorskip("tensorrt_rtx")), small, RunnerOptions())[0]


def test_what_a_device_is_taught_holds_in_the_small_pass_and_reaches_the_model(root, tmp_path):
    device, model = (shutil.copytree(root / name, tmp_path / name) for name in ("auto", "model"))
    with Classifier(device, threads=1) as classifier:
        classifier.teach("yellow", [picture("yellow", seed) for seed in range(6)])
    (found,) = answers(device, [picture("yellow", 60)])
    assert (found.prediction.label, found.stage) == ("yellow", "small")
    must("export", "taught", "--bundle", device, "--out", tmp_path / "till.taught")
    must("train", "merge", tmp_path / "till.taught", "--model", model)
    ModelFolder(model).export(tmp_path / "next")
    (found,) = answers(tmp_path / "next", [picture("yellow", 60)])
    assert (found.prediction.label, found.stage) == ("yellow", "small")


def test_a_correction_and_a_picture_of_other_things_overrule_a_sure_small_pass(root, tmp_path):
    device, wrong, other = (
        shutil.copytree(root / "auto", tmp_path / "device"),
        picture("red", 60),
        picture("green", 60),
    )
    assert [each.stage for each in answers(device, [wrong, other])] == ["small", "small"]
    with Classifier(device, threads=1) as classifier:
        classifier.teach("blue", wrong)
        assert classifier.classify(wrong).label == "blue"
    must("teach", "--other", write_photo(tmp_path / "other.png", other), "--bundle", device)
    (found,) = answers(device, [other])
    assert (found.stage, found.prediction.confidence < 0.5) == ("full", True)


@pytest.mark.parametrize("width", [None, 10])
def test_one_class_without_rows_of_this_small_pass_turns_the_cascade_off(root, tmp_path, width):
    model = Model.open(shutil.copytree(root / "model", tmp_path / "model"))
    rows = model.statistics(model.tasks)
    model.with_clusters(replace(rows.rows(slice(1)), small=width and Moments.of_class(np.eye(width), 8)))
    ModelFolder(model.folder).export(tmp_path / "bundle")
    (found,) = answers(tmp_path / "bundle", [picture("red", 60)])
    assert (found.prediction.label, found.stage) == ("red", "full")


@pytest.mark.usefixtures("never_sure")
def test_a_stream_repeats_the_full_pass_only_when_the_picture_changes(root, cli, tmp_path, full_passes):
    shut = cv2.resize(picture("red", 60), (320, 240), interpolation=cv2.INTER_CUBIC)
    opened = cv2.rectangle(shut.copy(), (150, 110), (175, 135), (255, 255, 255), -1)  # 0.9% of the frame
    writer = open_video(tmp_path / "gate.mp4", 10, shut)
    for frame in [shut] * 6 + [opened] * 6:
        writer.write(frame)
    writer.release()
    result = cli("stream", "--source", tmp_path / "gate.mp4", "--bundle", root / "auto", "--json")
    frames = [each for each in map(json.loads, result.out.splitlines()) if "event" not in each]
    assert (len(frames), len(full_passes)) == (12, 2)
    assert np.abs(full_passes[0].astype(int) - full_passes[1]).max() > 100


def stream_events(cli, root, folder, *flags):
    write_video(folder / "clip.avi", ["red"] * 12 + ["blue"] * 12)
    result = cli("stream", "--source", folder / "clip.avi", "--bundle", root / "auto", "--json", *flags)
    return [each["label"] for each in result.records if each.get("event") == "label_changed"]


@pytest.mark.parametrize("flags", [(), ("--skip-still",)])
def test_the_full_pass_confirms_each_event_once(root, cli, tmp_path, full_passes, monkeypatch, flags):
    monkeypatch.setattr(cascade, "_LEAST_NEARNESS", (0, 0))  # the video has lost the photos' grain
    assert stream_events(cli, root, tmp_path, *flags) == ["red", "blue"]
    assert len(full_passes) == 2


def test_no_event_comes_of_a_sure_small_pass_that_the_full_one_overrules(root, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(cascade, "_LEAST_NEARNESS", (0, 0))
    small = Encoder.small
    monkeypatch.setattr(Encoder, "small", lambda self, pictures: small(self, [picture("green", 60)]))
    assert stream_events(cli, root, tmp_path) == ["red", "blue"]
