"""Naming the extra that brings a missing library."""

from pathlib import Path

from mote_edge.runtime.system.errors import MoteError

JETSON_RELEASE = Path("/etc/nv_tegra_release")
_MODULES = {
    "cpu": ("cv2", "onnxruntime"),
    "teach": ("onnx", "huggingface_hub"),
    "train": ("torch", "timm", "scipy", "matplotlib"),
    "experiment": ("sklearn", "torchvision"),
    "report": ("jinja2",),
    "sign": ("cryptography",),
    "mqtt": ("paho",),
    "http": ("aiohttp", "prometheus_client", "segno"),
    "modbus": ("pyModbusTCP",),
    "webhook": ("httpx2",),
}


def nvidia_extra() -> str:
    return "jetson" if JETSON_RELEASE.exists() else "gpu"


def install_command(extra: str) -> str:
    return f'Install the `{extra}` extra: in mote-edge\'s folder, run `pip install ".[{extra}]"`.'


def fix_for(module: str) -> str:
    """Say how to get a module."""
    if module == "cv2" and nvidia_extra() == "jetson":
        return "Use JetPack's own: make the environment with --system-site-packages."
    for extra, modules in _MODULES.items():
        if module in modules:
            return install_command(extra)
    return "Install mote-edge again, with its dependencies."


def missing_extra(error: ImportError) -> MoteError:
    if not isinstance(error, ModuleNotFoundError):  # such as OpenCV without libGL, or with another numpy
        return MoteError(f"a library is installed but does not load: {error}. See `mote-edge info`.")
    module = (error.name or "").partition(".")[0]
    return MoteError(f"this needs {module}, which is not installed. {fix_for(module)}")
