import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mote_edge.export.bank import Bank
from mote_edge.export.graph import Branch, Graph
from mote_edge.export.quantisation import weight_scales
from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.reading import Reading
from mote_edge.runtime.encoder.features import Features
from tests.miniatures import (
    extract_features,
    load_backbone,
    random_adapters,
    random_pixels,
    save_backbone,
)


def write_graph(folder, backbone, adapters, precision="fp32"):
    folder.mkdir()
    if bank := adapters and Bank.of(adapters, np.float16 if precision == "fp16" else np.float32):
        (folder / "adapters").write_bytes(bank.rows.tobytes())
    graph = Graph(backbone, precision, branch=bank and Branch(bank, "adapters"))
    (folder / "weights").write_bytes(graph.backbone_weights)
    (folder / "graph.onnx").write_bytes(graph.finish("weights").SerializeToString())
    onnx.checker.check_model(folder / "graph.onnx", full_check=True)
    return folder / "graph.onnx"


def run(graph, pixels, **entries):
    options = onnxruntime.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(f"session.{key}", value)
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return Features.of(dict(zip(names, session.run(names, {"pixels": pixels}), strict=True)))


def assert_close(actual, expected, tolerance):
    for ours, theirs in zip(actual.arrays().values(), expected.arrays().values(), strict=True):
        assert (np.linalg.norm(ours - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1)).max() < tolerance


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 1e-2), ("int8", 5e-2)])
def test_each_batched_branch_equals_its_expert_run_alone(tmp_path, backbone, precision, tolerance):
    backbone, pixels = load_backbone(backbone), random_pixels(3)
    adapters = random_adapters(backbone, 4)
    batched = run(write_graph(tmp_path / "all", backbone, adapters, precision), pixels)
    for index in range(4):
        alone = extract_features(backbone, adapters.part([index]), pixels)
        assert_close(batched._replace(experts=batched.experts[:, index : index + 1]), alone, tolerance)


@pytest.mark.parametrize(
    "changes",
    [
        {"reg_tokens": 2, "no_embed_class": True},
        {"pre_norm": True, "act_layer": "quick_gelu", "init_values": None},
        {"qkv_bias": False, "act_layer": "gelu_tanh", "global_pool": "avg"},
        {"depth": 1},
    ],
    ids=["registers", "clip", "average-pooled", "one-block"],
)
def test_other_timm_vits(tmp_path, changes):
    backbone, pixels = load_backbone(save_backbone(tmp_path / "vit", **changes)), random_pixels(2)
    adapters = random_adapters(backbone, 2)
    actual = run(write_graph(tmp_path / "graph", backbone, adapters), pixels)
    assert_close(actual, extract_features(backbone, adapters, pixels), 1e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 1e-2), ("int8", 8e-2)])
@pytest.mark.parametrize(
    ("reading", "changes"),
    [
        ({"colours": False}, {}),
        ({}, {"reg_tokens": 2, "no_embed_class": True}),
        ({"corners": False}, {"pre_norm": True}),
    ],
)
def test_a_thinned_backbone_with_a_shared_adapter(tmp_path, precision, tolerance, reading, changes):
    reading = Reading(**reading)
    backbone = load_backbone(save_backbone(tmp_path / "vit", **changes), 128, reading)
    backbone, pixels = backbone.sharing(random_adapters(backbone, 1, rank=3)), random_pixels(2, 128)
    adapters = random_adapters(backbone, 3)
    actual = run(write_graph(tmp_path / "graph", backbone, adapters, precision), pixels)
    assert actual.centre_means.shape == (2, 4, 64)
    assert_close(actual, extract_features(backbone, adapters, pixels), tolerance)


def test_a_new_task_leaves_earlier_features_unchanged(tmp_path, backbone):
    backbone, pixels = load_backbone(backbone), random_pixels(2)
    adapters = random_adapters(backbone, 3)
    before = run(write_graph(tmp_path / "two", backbone, Adapters(*(each[:2] for each in adapters))), pixels)
    after = run(write_graph(tmp_path / "three", backbone, adapters), pixels)
    assert_close(after._replace(experts=after.experts[:, :2]), before, 2e-6)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_nodes_and_backbone_file_owe_nothing_to_the_tasks(tmp_path, backbone, precision):
    backbone = load_backbone(backbone)
    few, many = (
        write_graph(tmp_path / str(n), backbone, random_adapters(backbone, n), precision) for n in (2, 100)
    )
    assert len(onnx.load(few).graph.node) == len(onnx.load(many).graph.node)
    assert few.with_name("weights").read_bytes() == many.with_name("weights").read_bytes()
    assert run(many, random_pixels(1)).experts.shape == (1, 100, 64)


def test_the_last_block_computes_only_the_tokens_that_are_read(tmp_path, backbone):
    backbone = load_backbone(backbone)
    path = write_graph(tmp_path / "graph", backbone, random_adapters(backbone, 3))
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    shapes = {
        value.name: [each.dim_value for each in value.type.tensor_type.shape.dim]
        for value in graph.value_info
    }
    for op in ("Softmax", "Erf"):
        assert [shapes[node.output[0]][-2] for node in graph.node if node.op_type == op][-1] == 2


@given(
    arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.floats(-8, 8, width=32))
)
def test_int8_weights_cannot_saturate_a_cpu_without_vnni(matrix):
    scales = weight_scales(matrix)
    integers = np.rint(matrix / scales).astype(np.int8)
    for part in (np.maximum(integers, 0), np.minimum(integers, 0)):
        pairs = np.add.reduceat(part.astype(int), np.arange(0, len(matrix), 2), axis=0)
        assert 255 * np.abs(pairs).max() <= np.iinfo(np.int16).max
    assert (np.abs(integers * scales - matrix) <= 0.501 * scales).all()


def test_int8_gives_what_exact_integer_kernels_give(tmp_path, backbone):
    """`x64quantprecision` takes the slow kernels that cannot saturate, whose sums are VNNI's."""
    backbone, pixels = load_backbone(backbone), random_pixels(1)
    graph = write_graph(tmp_path / "graph", backbone, random_adapters(backbone, 2), "int8")
    assert_close(run(graph, pixels), run(graph, pixels, x64quantprecision="1"), 1e-6)


def test_with_no_expert_there_is_no_branch_and_the_weights_are_the_same(tmp_path, backbone):
    backbone, pixels = load_backbone(backbone), random_pixels(2)
    bare = write_graph(tmp_path / "bare", backbone, None)
    branched = write_graph(tmp_path / "branched", backbone, random_adapters(backbone, 2))
    assert [output.name for output in onnx.load(bare).graph.output] == ["class_tokens", "patch_mean"]
    assert branched.with_name("weights").read_bytes() == bare.with_name("weights").read_bytes()
    np.testing.assert_allclose(run(bare, pixels).class_tokens, run(branched, pixels).class_tokens, atol=1e-5)
