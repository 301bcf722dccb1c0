"""Finding a backbone's weights and architecture: by name, on the hub, or on disk."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from mote_edge.models.backbone import transformers_layout
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE, NAMED, WEIGHT_FILES, BackboneSpec
from mote_edge.runtime.package.manifest import sha256_of
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json

log = logging.getLogger(__name__)

CNN_FILE = "cnn.safetensors"
CNN_REPOSITORY = "timm/mobilenetv3_large_100.ra_in1k"
CNN_REVISION = "96f46a1c52932f27492dff66c72378eb99b443a7"
CNN_SHA256 = "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85"


def find_backbone(name: str, downloads: Path | None = None) -> tuple[BackboneSpec, Path]:
    """Describe what `--backbone` names, and give its weights file, fetching it if need be.

    A named backbone that the hub's cache lacks goes to `downloads`, if that is given.
    """
    if name in NAMED:
        return NAMED[name], fetch_weights(NAMED[name], downloads)
    if Path(name).exists():
        weights = local_weights(Path(name))
        return _describe_local(weights), weights
    return _fetch_timm(name)


def fetch_weights(spec: BackboneSpec, downloads: Path | None = None) -> Path:
    """Give the pinned weights from the hub's cache. Only the first time needs the network."""
    assert spec.repository is not None
    weights = _download(spec.repository, spec.filename, spec.revision, downloads)
    if sha256_of(weights) != spec.sha256:
        raise MoteError(
            f"{weights.resolve()} is not the {spec.name} that was pinned: its checksum differs. "
            "Delete that file, so that it is fetched again."
        )
    return weights


def find_cnn(spec: BackboneSpec, weights: Path, downloads: Path | None = None) -> Path | None:
    """Give the small CNN's weights, from where the backbone's came: the hub, or the same folder."""
    if (beside := weights.with_name(CNN_FILE)).is_file():
        return beside
    if spec.repository:
        with suppress(MoteError):
            found = _download(CNN_REPOSITORY, WEIGHT_FILES[0], CNN_REVISION, downloads)
            if sha256_of(found) == CNN_SHA256:
                return found
    log.warning(
        "there is no small CNN, so frames take longer and nothing can be inspected. Fetch %s of "
        "huggingface.co/%s, save it as %s in the backbone's folder, and give that as --backbone",
        WEIGHT_FILES[0],
        CNN_REPOSITORY,
        CNN_FILE,
    )
    return None


def local_weights(path: Path) -> Path:
    """Give the weights file that a path names, directly or as its folder."""
    for candidate in (path, *(path / name for name in WEIGHT_FILES)):
        if candidate.is_file():
            return candidate
    raise MoteError(f"{path} holds no {' or '.join(WEIGHT_FILES)}. Give --backbone a checkpoint's path.")


def _download(repository: str, filename: str, revision: str | None, downloads: Path | None = None) -> Path:
    with suppress(LocalEntryNotFoundError):
        return Path(hf_hub_download(repository, filename, revision=revision, local_files_only=True))
    try:
        return Path(hf_hub_download(repository, filename, revision=revision, cache_dir=downloads))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise MoteError(
            f"cannot download the backbone {repository} from huggingface.co ({type(error).__name__}). "
            f"Check the network, or fetch its {filename} and config.json on another machine "
            "and give their folder as --backbone."
        ) from error


def _fetch_timm(name: str) -> tuple[BackboneSpec, Path]:
    import timm

    if not timm.is_model(name):
        raise MoteError(
            f'there is no backbone "{name}". Give {", ".join(NAMED)}, the name of a timm ViT, '
            "or the path of a checkpoint."
        )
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
    filename = "open_clip_model.safetensors" if config.hf_hub_filename else WEIGHT_FILES[0]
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
