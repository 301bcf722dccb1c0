"""Experts that a task gets only where they gain, and that run only where a picture calls for them."""

import shutil
import sys
import types
from contextlib import closing

import numpy as np
import onnx
import pytest

from mote_edge import Classifier, ModelFolder
from mote_edge.models.backbone.network import Experts, Network
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import KnownClass, Task
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.encoder.backends.choice import open_runner
from mote_edge.runtime.encoder.backends.runner import RunnerOptions
from mote_edge.runtime.encoder.backends.tensorrt.builder import build_engine
from mote_edge.runtime.encoder.backends.tensorrt.library import wrap
from mote_edge.runtime.encoder.backends.whole_graph import whole_graph
from mote_edge.runtime.encoder.encoder import Encoder
from mote_edge.runtime.encoder.features import Features, softmax
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.routing import Routing
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.train import routed_expert
from tests import fake_cuda
from tests.conftest import must
from tests.fake_tensorrt import make_tensorrt
from tests.miniatures import COLOURS, write_photo
from tests.test_real_engines import OPS_OF_10_3


def marked(colour, side, seed):
    """A mark at one side, which the centre crop cuts off and a routed expert sees."""
    random = np.random.default_rng(seed)
    blotches = random.normal(0, 25, (4, 12, 3)).repeat(8, 0).repeat(8, 1)
    photo = np.clip(blotches + COLOURS[colour], 0, 255).astype(np.uint8)
    if side == "left":
        photo[:, :28] = 255
    return photo


def task(folder, colour, photos=30):
    for place, side in enumerate(("left", "none")):
        for seed in range(photos):
            write_photo(folder / f"{colour}-{side}" / f"{seed}.png", marked(colour, side, 100 * place + seed))
    return folder


@pytest.fixture(scope="module")
def root(tmp_path_factory, backbone):
    root = tmp_path_factory.mktemp("routing")
    for colour in ("green", "yellow"):
        for seed in range(30):
            write_photo(root / "easy" / colour / f"{seed}.png", marked(colour, "none", 300 + seed))
    model = ModelFolder(root / "model", backbone=backbone, epochs=2, framing="centre")
    folders = root / "easy", task(root / "reds", "red"), task(root / "blues", "blue")
    (root / "reports.txt").write_text("\n".join(str(model.add(each, task=each.name)) for each in folders))
    model.export(root / "bundle")
    return root


@pytest.fixture
def asked(monkeypatch):
    seen, run = [], Encoder.experts
    monkeypatch.setattr(Encoder, "experts", lambda self, *given: seen.extend(given[1]) or run(self, *given))
    return seen


def test_only_tasks_that_gain_get_an_expert_and_the_report_says_which(root):
    assert [each.expert for each in ModelFolder(root / "model").info().tasks] == [False, True, True]
    said = (root / "reports.txt").read_text()
    assert "easy needs no expert: among its own classes, 12 of 12 held-out photos and 48 of 48 turned" in said
    assert "reds has an expert: " in said


def test_an_expert_is_tried_where_all_held_out_photos_are_right_but_their_hard_views_are_not(
    backbone, tmp_path
):
    for seed in range(60):
        photo = marked("red", "none", seed)[:, :32]
        if seed % 2:
            photo[:, 25:] = COLOURS["blue"]  # a shift takes this out of the picture
        write_photo(tmp_path / "photos" / str(seed % 2) / f"{seed}.png", photo)
    model = ModelFolder(tmp_path / "model", backbone=backbone, epochs=1, framing="centre")
    said = str(model.add(tmp_path / "photos"))
    assert "12 of 12 held-out photos and" in said
    assert "views are right without it" in said


def test_an_expert_that_gains_nothing_is_thrown_away(backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(routed_expert._Score, "beats", lambda *_: False)
    model = ModelFolder(tmp_path / "model", backbone=backbone, epochs=1, framing="centre")
    assert "an expert gained too little" in str(model.add(task(tmp_path / "reds", "red")))
    stored = Model.open(tmp_path / "model")
    knowledge = stored.class_statistics(stored.tasks)
    assert not list(stored.folder.glob("adapter-*"))
    np.testing.assert_array_equal(knowledge.prototypes, knowledge.frozen_prototypes)


def test_an_expert_runs_only_for_its_own_doubtful_pictures_and_puts_them_right(root, asked):
    photos = [(side, marked("blue", side, seed)) for seed in range(500, 510) for side in ("left", "none")]
    with Classifier(root / "bundle", threads=1) as classifier:
        assert classifier.classify(marked("green", "none", 500)).experts == ()
        assert asked == []
        found = [(side, classifier.classify(photo)) for side, photo in photos]
    assert sum(each.top[0].label == f"blue-{side}" for side, each in found) >= 19
    assert set(asked) == {1}
    assert {each.experts for _, each in found} - {()} == {("blues",)}


def test_each_image_of_a_batch_gets_the_expert_that_comes_with_it(root):
    model, graph = Model.open(root / "model"), Bundle.open(root / "bundle").for_pass("experts")
    pixels, experts = (
        np.stack([marked("red", "left", seed)[:, :32] for seed in range(3)]),
        np.array([1, 0, 1]),
    )
    every = Network(model.load_backbone()).features(pixels, Experts(model.adapters(model.tasks))).experts
    for backend in ("onnxruntime", "openvino"):
        pytest.importorskip(backend)
        with closing(open_runner(graph, backend, RunnerOptions())[1]) as runner:
            found = runner.run(pixels, experts)["experts"][:, 0]
        np.testing.assert_allclose(found, every[range(3), experts], atol=1e-3)
    assert np.abs(every[:, 0] - every[:, 1]).max() > 0.01


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_routed_pass_builds_as_an_engine_from_the_one_onnx_file(root, tmp_path, precision):
    must("export", "build", "--model", root / "model", "--bundle", tmp_path, "--precision", precision)
    assert len(list(tmp_path.glob("*.onnx"))) == 1
    graph = Bundle.open(tmp_path).for_pass("experts")
    assert {node.op_type for node in onnx.load_from_string(whole_graph(graph)).graph.node} <= OPS_OF_10_3
    assert build_engine(wrap(pytest.importorskip("tensorrt_rtx")), graph, RunnerOptions())[0]


def test_a_new_expert_leaves_the_other_passes_and_the_weights_as_they_were(root, tmp_path):
    must("export", "build", "--model", root / "model", "--bundle", tmp_path, "--tasks", 1)
    before, after = Bundle.open(tmp_path), Bundle.open(root / "bundle")
    assert (before.graph_id, before.manifest["backbone"]) == (after.graph_id, after.manifest["backbone"])
    assert set(after.passes) - set(before.passes) == {"experts"}


def test_the_full_pass_alone_has_a_place_for_each_expert_that_a_rule_of_ones_own_may_read(root):
    def own_expert(features, knowledge):
        return (features.experts[:, knowledge.owner] * knowledge.prototypes).sum(axis=-1)

    with closing(Pipeline(root / "bundle", Setup(choices=Choices(rule=own_expert)))) as pipeline:
        assert [len(each.top) for each in pipeline.decide(pipeline.probe_features)] == [5, 5]


def test_other_rules_still_get_every_expert(root, tmp_path):
    shapes = []

    def rule(features, knowledge):
        shapes.append(features.experts.shape[1])
        return features.class_token @ knowledge.frozen_prototypes.T

    with Classifier(root / "bundle", rule=rule) as classifier:
        classifier.classify(marked("green", "none", 500))
    assert shapes == [2]
    for name in ("mote", "tuna"):
        must("export", "build", "--model", root / "model", "--bundle", tmp_path / name, "--rule", name)
        with Classifier(tmp_path / name) as classifier:
            assert classifier.classify(marked("blue", "left", 500)).top[0].label.startswith("blue")
            classifier.teach("cyan", [marked("cyan", "none", seed) for seed in range(5)])
            assert "cyan" in classifier.labels


def test_teaching_runs_only_the_classs_own_expert(root, tmp_path, asked):
    with Classifier(shutil.copytree(root / "bundle", tmp_path / "bundle"), threads=1) as classifier:
        classifier.teach("cyan", [marked("cyan", "none", seed) for seed in range(5)])
        assert asked == []
        classifier.teach("red-left", [marked("red", "left", seed) for seed in range(600, 606)])
        assert set(asked) == {0}
        assert classifier.classify(marked("red", "left", 700)).top[0].label == "red-left"


def test_more_photos_of_a_class_go_through_its_expert(root, tmp_path):
    model = ModelFolder(shutil.copytree(root / "model", tmp_path / "model"))
    for seed in range(600, 606):
        write_photo(tmp_path / "more" / "red-left" / f"{seed}.png", marked("red", "left", seed))
    model.extend(tmp_path / "more")
    model.export(tmp_path / "bundle")
    with closing(Pipeline(tmp_path / "bundle")) as pipeline:
        assert [pipeline.classify(marked("red", side, 700)).top[0].label for side in ("left", "none")] == [
            "red-left",
            "red-none",
        ]


@pytest.fixture
def five_tasks():
    """Two classes each, whose prototypes under their experts are the axes. The last task has no expert."""
    tasks = [
        Task(
            at, str(at), (KnownClass(2 * at, "a"), KnownClass(2 * at + 1, "b")), "own" if at < 4 else None, ()
        )
        for at in range(5)
    ]
    seen = np.eye(10, dtype=np.float32)[:, None] + np.random.default_rng(0).normal(0, 0.05, (10, 9, 10))
    rows = [Statistics.of_class(at, Features(x[:, None], x, x[:, None]), 4) for at, x in enumerate(seen)]
    knowledge = ClassStatistics.of(tasks, Statistics.join(rows))
    return Routing(knowledge, lambda scores: softmax(30 * scores), 0.3, 0.5)


def test_at_most_two_experts_run_and_each_only_reorders_its_own_classes(five_tasks):
    scores, pairs = np.array([[0.5, 0.49, 0.5, 0.495, 0.5, 0.48, 0.1, 0.1, 0.5, 0.5]]), []

    def ask(images, experts):
        pairs.extend(experts)
        return np.eye(10)[2 * experts + 1]

    after, kept = five_tasks(scores, ask)
    assert (pairs, kept.tolist()) == ([1, 0], [[True, True, False, False]])
    np.testing.assert_allclose(after[0, [1, 3]], 0.5)
    assert after[0, [0, 2]].max() < 0.3
    np.testing.assert_array_equal(after[0, 4:], scores[0, 4:])


def test_an_expert_whose_best_class_is_another_tasks_has_no_say(five_tasks):
    scores = np.array([[0.5, 0.49, *[0.0] * 8]])
    after, kept = five_tasks(scores, lambda images, experts: np.eye(10)[[5]])
    assert (after.tolist(), kept.any()) == (scores.tolist(), False)


def test_tensorrt_is_handed_each_images_expert(root, monkeypatch):
    gpu, photos = fake_cuda.Gpu(), [marked(colour, "left", 500) for colour in ("red", "blue", "red")]
    monkeypatch.setitem(sys.modules, "cuda.bindings", types.SimpleNamespace(runtime=fake_cuda.Runtime(gpu)))
    monkeypatch.setitem(sys.modules, "tensorrt", make_tensorrt(gpu, "10.3.0"))
    found = []
    for backend in ("tensorrt", "onnxruntime"):
        with closing(Encoder(Bundle.open(root / "bundle"), backend, RunnerOptions(max_batch=2))) as runners:
            found.append([runners.experts(photos, np.array(order)) for order in ([0, 1, 1], [1, 0, 0])])
    np.testing.assert_allclose(*found, atol=1e-4)
