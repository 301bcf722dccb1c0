"""Naming the extra that brings a missing library."""

from __future__ import annotations

from mote_edge.runtime.errors import MoteError

_EXTRA_OF = {
    **dict.fromkeys(("cv2", "onnxruntime"), "cpu"),
    **dict.fromkeys(
        ("torch", "torchvision", "timm", "onnx", "safetensors", "huggingface_hub", "matplotlib"), "train"
    ),
}


def missing_extra(error: ModuleNotFoundError) -> MoteError:
    module = (error.name or "").partition(".")[0]
    if module not in _EXTRA_OF:
        return MoteError(f"{module} is not installed. Install mote-edge again, with its dependencies.")
    extra = _EXTRA_OF[module]
    return MoteError(
        f"this needs {module}, which comes with the `{extra}` extra. "
        f'In mote-edge\'s folder, run: pip install ".[{extra}]"'
    )
