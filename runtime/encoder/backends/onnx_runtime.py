"""The graph on ONNX Runtime: on the CPU, or through its CUDA and TensorRT providers."""

from __future__ import annotations

import contextlib
import io
import logging
import shutil
import threading
from typing import Any

from mote_edge.runtime.encoder.backends.cache import EngineCache, engine_key
from mote_edge.runtime.encoder.backends.runner import (
    EXPERT_INPUT,
    BackendError,
    RunnerOptions,
    UnavailableError,
    in_batches,
)
from mote_edge.runtime.encoder.backends.self_test import checked
from mote_edge.runtime.encoder.backends.tensorrt.library import load_tensorrt
from mote_edge.runtime.encoder.backends.whole_graph import whole_graph
from mote_edge.runtime.encoder.graph import BundleGraph
from mote_edge.runtime.system.arrays import join_arrays
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.extras import install_command, nvidia_extra
from mote_edge.runtime.system.types import Arrays, Integers, Pixels

log = logging.getLogger(__name__)

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
Providers = dict[str, dict[str, Any]]
"""Each provider's options, the preferred one first."""
_FAULTY_FUSION = "GatherSliceToSplitFusion"
"""In ONNX Runtime 1.18 to 1.21 at least, it gives two of its nodes one name, and the graph is refused."""


def require(provider: str) -> Any:
    """Give the onnxruntime module, if it has a provider."""
    if provider == CPU:
        install = "Run `pip install onnxruntime`." if nvidia_extra() == "jetson" else install_command("cpu")
    elif nvidia_extra() == "jetson":
        install = "A Jetson does not need it: use --backend tensorrt."
    else:
        install = "With an NVIDIA GPU, make an environment that has the `gpu` extra in place of `cpu`."
    try:
        import onnxruntime
    except ImportError as error:
        raise UnavailableError("onnxruntime is not installed", install) from error
    if provider not in onnxruntime.get_available_providers():
        raise UnavailableError(f"this onnxruntime has no {provider}", install)
    return onnxruntime


def open_cpu(bundle: BundleGraph, options: RunnerOptions) -> OnnxRuntimeRunner:
    """Take int8 where the bundle offers it and it passes: on no CPU that was measured is it the slower."""
    if quantised := bundle.in_int8():
        try:
            return open_cpu(quantised, options)
        except BackendError as error:
            log.warning("running in fp32, which is slower: %s", getattr(error, "finding", error))
    return checked(OnnxRuntimeRunner(bundle, options, {CPU: {}}), bundle, "ONNX Runtime")


def open_cuda(bundle: BundleGraph, options: RunnerOptions) -> OnnxRuntimeRunner:
    return checked(OnnxRuntimeRunner(bundle, options, {CUDA: {}}), bundle, "ONNX Runtime's CUDA provider")


def open_tensorrt(bundle: BundleGraph, options: RunnerOptions) -> OnnxRuntimeRunner:
    """Open the TensorRT provider, which caches its engines in a folder of our cache."""
    key = engine_key(bundle, options, f"onnxruntime {require(TENSORRT).__version__}")
    with contextlib.suppress(UnavailableError):
        load_tensorrt()  # pip's TensorRT is on no library path; the provider finds it only once it is loaded
    folder = EngineCache().provider_folder(key)
    size = bundle.preprocessing.size
    batches = {"min": 1, "opt": 1, "max": options.max_batch}
    settings = {
        "trt_fp16_enable": bundle.precision == "fp16",
        "trt_layer_norm_fp32_fallback": bundle.precision == "fp16",
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(folder),
        **{
            f"trt_profile_{end}_shapes": f"{bundle.input_name}:{n}x{size}x{size}x3"
            + f",{EXPERT_INPUT}:{n}" * bundle.takes_experts
            for end, n in batches.items()
        },
    }

    def start() -> OnnxRuntimeRunner:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            runner = OnnxRuntimeRunner(bundle, options, {TENSORRT: settings, CUDA: {}})
            return checked(runner, bundle, "ONNX Runtime's TensorRT provider")
        except BackendError:
            shutil.rmtree(folder)
            raise

    if folder.is_dir() and any(folder.iterdir()):
        try:
            return start()
        except BackendError as error:
            log.warning("building the engine again, as the cached one was refused: %s", error)
    return start()


class OnnxRuntimeRunner:
    def __init__(self, bundle: BundleGraph, options: RunnerOptions, providers: Providers) -> None:
        wanted = next(iter(providers))
        onnxruntime = require(wanted)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = options.threads
        settings.log_severity_level = 4  # its errors reach us as exceptions
        # Threads that spin between frames would take the cores from decoding and from other programs.
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        # It prints a provider's failure. Listening in the background would swallow a running stream's lines.
        said, listen = io.StringIO(), wanted != CPU and threading.current_thread() is threading.main_thread()
        try:
            graph = whole_graph(bundle) if bundle.function or not bundle.may_be_mapped else bundle.graph
            with contextlib.redirect_stdout(said) if listen else contextlib.nullcontext():
                if wanted != CPU:
                    onnxruntime.set_default_logger_severity(4)
                    onnxruntime.preload_dlls()
                self._session = onnxruntime.InferenceSession(
                    graph, settings, list(providers.items()), disabled_optimizers=[_FAULTY_FUSION]
                )
        except MoteError:
            raise
        except Exception as error:  # its errors share no other base class
            raise BackendError(
                f"ONNX Runtime {onnxruntime.__version__} cannot load {bundle.graph}: {error}. "
                "Upgrade onnxruntime, or export the bundle again."
            ) from error
        # Without these, it would go on with the CPU and raise nothing.
        self._session.disable_fallback()
        self._session._model_bytes = None  # a second copy of the weights, which only that fallback reads
        if wanted not in self._session.get_providers():
            lines = (
                line for line in said.getvalue().splitlines() if line.strip("* ") not in ("", "EP Error")
            )
            raise UnavailableError(
                f"ONNX Runtime could not start its {wanted} ({next(lines, 'it gave no reason')[-200:]})",
                'It needs NVIDIA\'s driver, CUDA and cuDNN (`pip install "onnxruntime-gpu[cuda,cudnn]"`), '
                "and for its TensorRT provider TensorRT 10 (`pip install 'tensorrt<11'`).",
            )
        # A CPU gains little from a batch, and int8's scales span a call's whole batch, so that an
        # image's answer would depend on its neighbours.
        self.max_batch = 1 if wanted == CPU else options.max_batch
        self.precision, self._input = bundle.precision, bundle.input_name
        self._outputs = bundle.output_names

    def run(self, pixels: Pixels, experts: Integers | None = None) -> Arrays:
        batches = in_batches(self._input, pixels, experts, self.max_batch)
        try:
            results = (self._session.run([*self._outputs.values()], each) for each in batches)
            return join_arrays([dict(zip(self._outputs, each, strict=True)) for each in results])
        except Exception as error:
            raise BackendError(
                f"ONNX Runtime failed: {error}. Check the free memory, and start again."
            ) from error

    def close(self) -> None:
        self._session = None
