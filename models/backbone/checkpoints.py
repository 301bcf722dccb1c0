"""Finding a backbone's weights and architecture: by name, on the hub, or on disk."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import timm
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from mote_edge.models.backbone import transformers_layout
from mote_edge.runtime.store.manifest import Json, sha256_of
from mote_edge.runtime.system.errors import MoteError

DEFAULT_BACKBONE = "dinov2-small"
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class BackboneSpec:
    """All that a model records of its backbone."""

    name: str
    sha256: str
    """Of the weights file."""
    architecture: str
    arguments: Json
    """With `architecture`, what `timm.create_model` is given."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    crop_fraction: float
    default_size: int
    norm_eps: float | None = None
    """Where it is not the architecture's own."""
    repository: str | None = None
    revision: str | None = None
    filename: str = _WEIGHT_FILES[0]

    @classmethod
    def from_json(cls, entry: Json) -> BackboneSpec:
        return cls(**{**entry, "mean": tuple(entry["mean"]), "std": tuple(entry["std"])})


NAMED = {
    spec.name: spec
    for spec in (
        BackboneSpec(
            name="dinov2-small",
            sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
            architecture="vit_small_patch14_dinov2",
            arguments={},
            mean=(0.485, 0.456, 0.406),
            std=(0.229, 0.224, 0.225),
            crop_fraction=0.875,
            default_size=224,
            repository="facebook/dinov2-small",
            revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        ),
        BackboneSpec(
            name="vit-base-in21k",
            sha256="fd4e1169c7aa6c2dbfa8a6448be13b35abc0ee256190857c90009d12c094619b",
            architecture="vit_base_patch16_224",
            arguments={},
            mean=(0.5, 0.5, 0.5),
            std=(0.5, 0.5, 0.5),
            crop_fraction=0.875,
            default_size=224,
            norm_eps=1e-12,
            repository="google/vit-base-patch16-224-in21k",
            revision="b4569560a39a0f1af58e3ddaf17facf20ab919b0",
        ),
    )
}


def find_backbone(name: str) -> tuple[BackboneSpec, Path]:
    """Describe what `--backbone` names, and give its weights file, fetching it if need be."""
    if name in NAMED:
        return NAMED[name], fetch_weights(NAMED[name])
    if Path(name).exists():
        weights = local_weights(Path(name))
        return _describe_local(weights), weights
    if timm.is_model(name):
        return _fetch_timm(name)
    raise MoteError(
        f'there is no backbone "{name}". Give {", ".join(NAMED)}, the name of a timm ViT, '
        "or the path of a checkpoint."
    )


def fetch_weights(spec: BackboneSpec) -> Path:
    """Give the pinned weights from the hub's cache. Only the first time needs the network."""
    assert spec.repository is not None
    weights = _download(spec.repository, spec.filename, spec.revision)
    if sha256_of(weights) != spec.sha256:
        raise MoteError(
            f"{weights.resolve()} is not the {spec.name} that was pinned: its checksum differs. "
            "Delete that file, so that it is fetched again."
        )
    return weights


def local_weights(path: Path) -> Path:
    """Give the weights file that a path names, directly or as its folder."""
    for candidate in (path, *(path / name for name in _WEIGHT_FILES)):
        if candidate.is_file():
            return candidate
    raise MoteError(f"{path} holds no {' or '.join(_WEIGHT_FILES)}. Give --backbone a checkpoint's path.")


def _download(repository: str, filename: str, revision: str | None) -> Path:
    with suppress(LocalEntryNotFoundError):
        return Path(hf_hub_download(repository, filename, revision=revision, local_files_only=True))
    try:
        return Path(hf_hub_download(repository, filename, revision=revision))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise MoteError(
            f"cannot download the backbone {repository} from huggingface.co ({type(error).__name__}). "
            f"Check the network, or fetch its {filename} and config.json on another machine "
            "and give their folder as --backbone."
        ) from error


def _fetch_timm(name: str) -> tuple[BackboneSpec, Path]:
    architecture = name.partition(".")[0]
    if architecture not in timm.list_models(module=["vision_transformer", "deit"]):
        raise MoteError(f"{name} is not one of timm's plain ViTs. Try --backbone {DEFAULT_BACKBONE}.")
    if not any(
        name in (known, known.partition(".")[0]) for known in timm.list_pretrained(f"{architecture}*")
    ):
        raise MoteError(f"timm has no pretrained weights called {name}. See `timm.list_pretrained('vit*')`.")
    config = timm.get_pretrained_cfg(name)
    assert config is not None
    if not config.hf_hub_id:
        raise MoteError(f"{name} is not on huggingface.co. Fetch it, and give its folder as --backbone.")
    # The other name is open_clip's, whose repositories also hold a safetensors file.
    filename = "open_clip_model.safetensors" if config.hf_hub_filename else _WEIGHT_FILES[0]
    weights = _download(config.hf_hub_id, filename, None)
    described = _from_timm_config({"architecture": architecture, "pretrained_cfg": config.to_dict()})
    spec = BackboneSpec(name=name, sha256=sha256_of(weights), filename=filename, **described)
    return replace(spec, repository=config.hf_hub_id, revision=weights.parent.name), weights


def _describe_local(weights: Path) -> BackboneSpec:
    sha256 = sha256_of(weights)
    for spec in NAMED.values():
        if spec.sha256 == sha256:
            return replace(spec, repository=None, revision=None)
    config_file = weights.with_name("config.json")
    if not config_file.is_file():
        raise MoteError(
            f"{weights} is not a backbone that mote-edge knows, and no config.json beside it gives its "
            "architecture. Save it with timm's `save_for_hf` or transformers' `save_pretrained`."
        )
    try:
        config = json.loads(config_file.read_bytes())
        if "architecture" in config:
            described = _from_timm_config(config)
        else:
            described = transformers_layout.describe(config, weights.with_name("preprocessor_config.json"))
    except (KeyError, TypeError, ValueError) as error:
        raise MoteError(
            f"{config_file} does not describe a timm ViT, or a transformers ViT or DINOv2 ({error!r}). "
            "Give --backbone one of those."
        ) from error
    return BackboneSpec(
        name=weights.absolute().parent.name, sha256=sha256, filename=weights.name, **described
    )


def _from_timm_config(config: Json) -> Json:
    pretrained, arguments = config["pretrained_cfg"], config.get("model_args", {})
    size = arguments.get("img_size", pretrained["input_size"][-1])
    return {
        "architecture": config["architecture"],
        "arguments": arguments,
        "mean": tuple(pretrained["mean"]),
        "std": tuple(pretrained["std"]),
        "crop_fraction": min(1.0, pretrained.get("crop_pct", 0.875)),
        "default_size": size if isinstance(size, int) else size[-1],
    }
