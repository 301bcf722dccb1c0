"""Choosing a backend on a machine with no GPU, and ONNX Runtime's GPU providers."""

import shutil
from pathlib import Path

import onnxruntime
import pytest
import tomli
from packaging.requirements import Requirement

from mote_edge.runtime.encoder.backends.onnx_runtime import CPU, CUDA, TENSORRT
from mote_edge.runtime.system import extras
from tests.conftest import ROOT, process, without


@pytest.mark.parametrize("backend", ["tensorrt", "onnxruntime-cuda", "onnxruntime-tensorrt"])
def test_a_gpu_backend_on_a_cpu_machine_is_an_error(cli, bundle, backend):
    cli("bench", "--bundle", bundle, "--backend", backend).refused(
        f"cannot use the backend {backend}", "`gpu` extra"
    )


def test_an_unknown_backend_lists_the_known(cli, bundle):
    cli("bench", "--bundle", bundle, "--backend", "npu").refused('"npu"', "tensorrt", "onnxruntime")


def test_auto_says_what_it_chose_and_why(cli, bundle):
    assert (
        "backend: onnxruntime (tensorrt: TensorRT is not installed;"
        in cli("self-test", "--bundle", bundle).err
    )


def test_the_real_bindings_with_no_gpu_give_an_error_and_no_crash(bundle):
    pytest.importorskip("tensorrt_rtx")
    code = (
        "import sys, tensorrt_rtx as t; t.__version__ = '10.3.0'; sys.modules['tensorrt'] = t; "
        + without("torch")[1]
    )
    process("-c", code, "export", "engine", bundle).refused("no usable GPU", "driver")


def test_info_names_what_to_install_even_with_nothing_installed():
    (machine,) = process(*without("cv2", "onnxruntime", "openvino", "cuda"), "info", "--json").records
    assert '".[cpu]"' in machine["opencv"]["fix"]
    assert '".[gpu]"' in machine["gpu"]["fix"]
    assert not any(backend["available"] for backend in machine["backends"].values())


def test_a_jetson_is_never_told_to_replace_what_jetpack_brings(cli, monkeypatch):
    monkeypatch.setattr(extras, "JETSON_RELEASE", Path(__file__))
    out = cli("info").out
    assert ("nvidia-jetpack" in out, "gpu]" in out, "`gpu`" in out) == (True, False, False)


def test_info_on_this_machine(cli):
    out = " ".join(cli("info").out.split())
    assert f"backend onnxruntime yes: {onnxruntime.__version__}" in out
    assert "FFmpeg yes" in out


@pytest.fixture
def gpu_build(monkeypatch):
    """ONNX Runtime lists the GPU providers, as its GPU build does with or without a GPU."""
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("backend", ["onnxruntime-cuda", "onnxruntime-tensorrt"])
def test_a_silent_fall_back_to_the_cpu_is_an_error(cli, gpu_build, bundle, backend):
    cli("self-test", "--bundle", bundle, "--backend", backend, "--json").refused("could not start", "cuDNN")


@pytest.fixture
def sessions(gpu_build, monkeypatch):
    """The providers start, and the TensorRT one keeps an engine where it is told to."""
    asked = []

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers, **more):
            super().__init__(path, options, [CPU], **more)
            asked.append(dict(providers))
            if TENSORRT in asked[-1]:
                engine = Path(asked[-1][TENSORRT]["trt_engine_cache_path"], "engine")
                if engine.exists() and engine.read_text() != "whole":
                    raise RuntimeError("could not deserialize engine")
                engine.write_text("whole")

        def get_providers(self):
            return list(asked[-1])

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    return asked


def test_auto_takes_the_cuda_provider_without_tensorrt(cli, bundle, sessions):
    assert cli("self-test", "--bundle", bundle, "--json").records[0]["backend"] == "onnxruntime-cuda"


def test_the_tensorrt_providers_cache_follows_the_graph_and_mends_itself(
    cli, bundles, request, engine_cache, tmp_path
):
    folders = (bundles("full", tasks=2), bundles("full", "fp16"), bundles("full", "fp16"))
    sessions = request.getfixturevalue("sessions")
    for folder in folders:
        shutil.rmtree(tmp_path / "bundle", ignore_errors=True)
        shutil.copytree(folder, tmp_path / "bundle")
        for engine in engine_cache.glob("*/engine"):
            engine.write_text("cut")
        assert (
            cli("self-test", "--bundle", tmp_path / "bundle", "--backend", "onnxruntime-tensorrt").status == 0
        )
    settings = [each[TENSORRT] for each in sessions]
    assert [each["trt_fp16_enable"] for each in settings] == [False, True, True, True]
    assert len({each["trt_engine_cache_path"] for each in settings}) == 2
    assert settings[0]["trt_profile_max_shapes"] == "pixels:4x32x32x3"


@pytest.mark.parametrize(("python", "chosen"), [("3.10", ["1.18.1"]), ("3.12", ["1.28.0"])])
def test_a_jetson_gets_no_onnx_runtime_that_aborts_with_cores_off(python, chosen):
    extra = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["jetson"]
    needs = [each for each in map(Requirement, extra) if each.name == "onnxruntime"]
    (need,) = (each for each in needs if each.marker.evaluate({"python_version": python}))
    assert list(need.specifier.filter(["1.18.1", "1.19.2", "1.20.1", "1.23.2", "1.26.0", "1.28.0"])) == chosen
