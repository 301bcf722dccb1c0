"""The real thing, on an NVIDIA GPU: `make test-gpu`."""

from contextlib import closing

import numpy as np
import pytest
import torch

from mote_edge import Classifier
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.encoder.backends.choice import BACKENDS
from mote_edge.runtime.encoder.backends.runner import RunnerOptions, UnavailableError
from mote_edge.runtime.encoder.backends.self_test import TOLERANCE, self_test
from mote_edge.runtime.encoder.backends.tensorrt.builder import build_engine
from mote_edge.runtime.encoder.backends.tensorrt.cuda import Cuda
from mote_edge.runtime.encoder.backends.tensorrt.library import load_tensorrt
from mote_edge.runtime.encoder.backends.tensorrt.runner import TensorRtRunner
from mote_edge.runtime.package.bundle import Bundle
from tests.conftest import must, process
from tests.miniatures import picture, random_pixels

pytestmark = pytest.mark.gpu


def needs(backend):
    try:
        Cuda()
        BACKENDS[backend].require()
    except UnavailableError as error:
        pytest.skip(f"{error.cause}; `make test-gpu` runs this where there is a GPU")


@pytest.mark.parametrize("backend", ["tensorrt", "onnxruntime-cuda", "onnxruntime-tensorrt"])
@pytest.mark.parametrize("kind", ["routed", "full"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_gpu_gives_the_cpus_features(bundles, backend, kind, precision):
    needs(backend)
    if backend == "onnxruntime-tensorrt" and not pytest.importorskip("tensorrt").__version__.startswith(
        "10."
    ):
        pytest.skip("ONNX Runtime's TensorRT provider needs TensorRT 10")
    with (
        closing(Pipeline(bundles(kind, precision), Setup(backend))) as gpu,
        closing(Pipeline(bundles(kind), Setup("onnxruntime"))) as cpu,
    ):
        for images in (1, 1, 2, 1, 9, 3, 2, 1):
            pixels = random_pixels(images)
            for ours, theirs in zip(
                gpu.runner.run(pixels).values(), cpu.runner.run(pixels).values(), strict=True
            ):
                assert np.linalg.norm(ours - theirs) < TOLERANCE[precision] * np.linalg.norm(theirs)


def test_opening_and_closing_leaks_no_gpu_memory(bundle):
    needs("tensorrt")
    free = []
    for _ in range(20):
        with Classifier(bundle, backend="tensorrt") as classifier:
            assert classifier.classify(picture("red")).label == "red"
        free.append(Cuda().call("cudaMemGetInfo"))
    assert free[2] - free[-1] < 8 << 20


def test_the_default_backbone_passes_its_self_test_in_fp16(cli, dinov2, dataset, tmp_path):
    needs("tensorrt")
    must("train", "sequence", dataset, "--tasks", 3, "--model", tmp_path / "model")
    result = cli(
        "export",
        "build",
        "--precision",
        "fp16",
        "--model",
        tmp_path / "model",
        "--bundle",
        tmp_path / "bundle",
    )
    assert "engine passed its self-test" in result.out, result.err


def test_a_model_trained_on_a_gpu_opens_on_a_cpu(cli, backbone, dataset, tmp_path):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU; `make test-gpu` runs this where there is one")
    model, bundle = ("--model", tmp_path / "model"), ("--bundle", tmp_path / "bundle")
    trained = cli(
        "train", "sequence", dataset, "--tasks", 2, "--backbone", backbone, "--experts", "full", *model
    )
    assert (trained.status, "training on" in trained.err) == (0, True), trained.err
    assert process("-m", "mote_edge", "export", "build", *model, *bundle, CUDA_VISIBLE_DEVICES="").status == 0
    assert (
        cli("eval", dataset / "test", *bundle, "--backend", "onnxruntime", "--json").records[0]["accuracy"]
        == 1
    )


def test_the_safest_build_runs_and_passes_its_self_test(bundles):
    needs("tensorrt")
    trt, bundle, options = load_tensorrt(), Bundle.open(bundles(precision="fp16")), RunnerOptions(max_batch=1)
    engine, _ = build_engine(trt, bundle, options, in_fp32=True)
    with closing(TensorRtRunner(trt, Cuda(), engine, bundle, options)) as runner:
        assert self_test(runner, bundle, "the engine") < TOLERANCE["fp32"]
