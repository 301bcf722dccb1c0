"""What this machine has, and what it would take to get the rest."""

import importlib
import platform
from dataclasses import dataclass
from importlib import metadata
from itertools import islice
from typing import Any

from mote_edge.runtime.encoder.backends.cache import EngineCache
from mote_edge.runtime.encoder.backends.choice import BACKENDS, Backend
from mote_edge.runtime.encoder.backends.runner import UnavailableError
from mote_edge.runtime.encoder.backends.tensorrt.cuda import Cuda
from mote_edge.runtime.system.extras import JETSON_RELEASE, fix_for
from mote_edge.runtime.system.hardware import power_mode, processor, usable_cores

_RUNTIMES = ("mote-edge", "numpy", "onnxruntime", "onnxruntime-gpu", "openvino", "tensorrt", "cuda-bindings")
_OTHERS = ("paho-mqtt", "aiohttp", "pyModbusTCP", "cryptography", "torch", "timm", "onnx")


@dataclass(frozen=True)
class Finding:
    available: bool
    detail: str
    fix: str | None = None


@dataclass(frozen=True)
class Machine:
    system: str
    python: str
    cores: int
    jetson: str | None
    versions: dict[str, str]
    gpu: Finding
    backends: dict[str, Finding]
    opencv: Finding
    video: dict[str, bool]
    training: Finding
    engine_cache: str


def inspect_machine() -> Machine:
    versions, gpu = _versions(*_RUNTIMES, *_OTHERS), _gpu()
    opencv, video = _opencv()
    lacking = [name for name in ("torch", "timm", "onnx") if name not in versions]
    return Machine(
        system=platform.platform(),
        python=platform.python_version(),
        cores=usable_cores(),
        jetson=_jetson(),
        versions=versions,
        gpu=gpu,
        backends={name: _backend(backend, gpu) for name, backend in BACKENDS.items()},
        opencv=opencv,
        video=video,
        training=Finding(False, f"{lacking[0]} is not installed", fix_for(lacking[0]))
        if lacking
        else Finding(True, "installed"),
        engine_cache=str(EngineCache().folder),
    )


def speed_facts() -> dict[str, Any]:
    """Describe the machine as a benchmark's reader needs it."""
    gpu, opencv = _gpu(), _opencv()[0]
    return {
        "cpu": processor(),
        "cores": usable_cores(),
        "gpu": gpu.detail if gpu.available else None,
        "jetson": _jetson(),
        "power_mode": power_mode(),
        "system": platform.platform(),
        "python": platform.python_version(),
        "versions": {**_versions(*_RUNTIMES), "opencv": opencv.detail},
    }


def _versions(*names: str) -> dict[str, str]:
    """The first on the path is the one that loads: a Jetson has the system's numpy behind its own."""
    return {name: found.version for name in names for found in islice(metadata.distributions(name=name), 1)}


def _jetson() -> str | None:
    return JETSON_RELEASE.read_text().partition("\n")[0].strip("# ") if JETSON_RELEASE.exists() else None


def _gpu() -> Finding:
    try:
        return Finding(True, Cuda().gpu())
    except UnavailableError as error:
        return Finding(False, error.cause, error.fix)


def _backend(backend: Backend, gpu: Finding) -> Finding:
    try:
        found = backend.require()
    except UnavailableError as error:
        return Finding(False, error.cause, error.fix)
    if backend.gpu and not gpu.available:
        return gpu
    return Finding(True, str(getattr(found, "__version__", found)))


def _opencv() -> tuple[Finding, dict[str, bool]]:
    try:
        cv2 = importlib.import_module("cv2")
    except Exception as error:  # a broken install fails in many ways, and this is where a user finds out
        return Finding(False, str(error), fix_for("cv2")), {}
    readers = {"FFmpeg": cv2.CAP_FFMPEG, "V4L2": cv2.CAP_V4L2, "GStreamer": cv2.CAP_GSTREAMER}
    return Finding(True, cv2.__version__), {
        name: cv2.videoio_registry.hasBackend(api) for name, api in readers.items()
    }
