"""Real engines, through our builder, with TensorRT for RTX: it builds with no GPU, though it runs nothing."""

import logging
import signal
from dataclasses import replace

import onnx
import pytest

from mote_edge import MoteError
from mote_edge.export.writer import export_bundle
from mote_edge.models.store.model import Model
from mote_edge.runtime.encoder.backends.runner import RunnerOptions
from mote_edge.runtime.encoder.backends.tensorrt import library as tensorrt_library
from mote_edge.runtime.encoder.backends.tensorrt.builder import build_engine
from mote_edge.runtime.encoder.backends.tensorrt.library import wrap
from mote_edge.runtime.encoder.backends.whole_graph import whole_graph
from mote_edge.runtime.package.bundle import Bundle
from tests.conftest import must
from tests.miniatures import picture, write_photo

# TensorRT for RTX takes more than 10.3 does. Check any new op in onnx-tensorrt's docs/operators.md.
OPS_OF_10_3 = {
    *("Abs", "Add", "Cast", "Concat", "Conv", "Div", "Erf", "Expand", "Gather", "Identity"),
    *("LayerNormalization", "Log", "MatMul", "Mul", "Pad", "ReduceMean", "ReduceSum", "Relu", "Reshape"),
    *("Sigmoid", "Slice", "Split", "Softmax", "Sqrt", "Sub", "Tanh", "Transpose"),
    *("GlobalAveragePool", "HardSigmoid", "ReduceL2"),
}
FUSED = ("Name: _gemm_mha", "Name: _gemv_mha")  # the second is for a single query row
each_graph = pytest.mark.parametrize(
    ("kind", "precision"),
    [(kind, precision) for kind in ("routed", "full") for precision in ("fp32", "fp16")],
)


@pytest.fixture
def trt():
    return wrap(pytest.importorskip("tensorrt_rtx"))


def fused_attentions(trt, folder, caplog):
    with caplog.at_level(logging.DEBUG, "mote_edge"):
        engine, _ = build_engine(trt, Bundle.open(folder), RunnerOptions())
    assert len(engine) > 0.9 * next(folder.glob("backbone-*")).stat().st_size
    return sum(line.startswith(FUSED) for message in caplog.messages for line in message.splitlines())


@each_graph
def test_the_graph_is_one_that_tensorrt_10_3_takes(bundles, kind, precision):
    model = onnx.shape_inference.infer_shapes(onnx.load(Bundle.open(bundles(kind, precision)).graph))
    assert ([(each.domain, each.version) for each in model.opset_import], model.ir_version) == ([("", 17)], 8)
    assert {node.op_type for node in model.graph.node} <= OPS_OF_10_3
    assert [node.op_type for node in model.graph.node if "pixels" in node.input] == ["Cast"]
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    norms = [node for node in model.graph.node if node.op_type == "LayerNormalization"]
    assert {types[node.input[0]] for node in norms} == {onnx.TensorProto.FLOAT}


@each_graph
def test_engines_build_with_attention_fused_in_fp16(trt, bundles, caplog, kind, precision):
    fused = fused_attentions(trt, bundles(kind, precision), caplog)
    if precision == "fp16":
        assert fused == {"routed": 4, "full": 5}[kind]  # one in each block


def test_the_last_resort_for_an_fp16_bundle_has_no_fp16_and_builds(trt, bundles):
    bundle = Bundle.open(bundles(precision="fp16"))
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(whole_graph(bundle, in_fp32=True))).graph
    assert {value.type.tensor_type.elem_type for value in graph.value_info} == {onnx.TensorProto.FLOAT}
    assert build_engine(trt, bundle, RunnerOptions(max_batch=1), in_fp32=True)[0]


def test_the_default_backbone_builds(trt, dinov2, tmp_path, caplog):
    write_photo(tmp_path / "photos" / "red" / "a.png", picture("red"))
    must("train", "add", tmp_path / "photos", "--framing", "centre", "--model", tmp_path / "model")
    export_bundle(Model.open(tmp_path / "model"), tmp_path / "bundle", precision="fp16")
    assert fused_attentions(trt, tmp_path / "bundle", caplog) == 12


def test_the_real_parsers_errors_reach_the_user(trt, bundles):
    with pytest.raises(MoteError, match=r"could not parse.*DynamicQuantizeLinear"):
        build_engine(trt, Bundle.open(bundles(precision="int8")), RunnerOptions())


def test_the_real_builders_errors_reach_the_user(trt, bundle):
    with pytest.raises(MoteError, match=r"could not build.*profile"):
        build_engine(trt, replace(Bundle.open(bundle), input_name="other"), RunnerOptions())


@pytest.mark.parametrize("timings", [None, b"another machine's"])
def test_a_timing_cache_is_taken_or_set_aside(trt, bundles, timings):
    bundle = Bundle.open(bundles(precision="fp16"))
    timings = timings or build_engine(trt, bundle, RunnerOptions())[1]
    assert build_engine(trt, bundle, RunnerOptions(), timings)[0]


def test_ctrl_c_while_parsing_is_not_swallowed(trt, bundle, monkeypatch):
    monkeypatch.setattr(tensorrt_library.log, "debug", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        build_engine(trt, Bundle.open(bundle), RunnerOptions())
