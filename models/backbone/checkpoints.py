"""Finding a backbone's weights and architecture: by name, on the hub, or on disk."""

import json
import logging
import re
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from mote_edge.models.backbone import timm_layout, transformers_layout
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE, NAMED, WEIGHT_FILES, BackboneSpec, weights_in
from mote_edge.runtime.package.manifest import sha256_of
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json

log = logging.getLogger(__name__)

CNN_FILE = "cnn.safetensors"
CNN_REPOSITORY = "timm/mobilenetv3_large_100.ra_in1k"
CNN_REVISION = "96f46a1c52932f27492dff66c72378eb99b443a7"
CNN_SHA256 = "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_CONFIG, _PREPROCESSOR = "config.json", "preprocessor_config.json"
_ABSENT = (401, 403, 404)
"""What the hub answers for a file that it does not have, or keeps from this user."""


def find_backbone(name: str, downloads: Path | None = None) -> tuple[BackboneSpec, Path]:
    """Describe what `--backbone` names, and give its weights file, fetching it if need be.

    A backbone that the hub's cache lacks goes to `downloads`, if that is given.
    """
    if name in NAMED:
        return NAMED[name], fetch_weights(NAMED[name], downloads)
    if Path(name).exists():
        weights = local_weights(Path(name))
        return _describe_local(weights), weights
    for spec in NAMED.values():
        if spec.repository == name:
            return spec, fetch_weights(spec, downloads)
    if _HUB_NAME.fullmatch(name):
        return _fetch_repository(name, name, downloads)
    if find_spec("timm"):
        return _fetch_timm(name, downloads)
    if re.fullmatch(r"\w+\.\w+", name):  # timm's architecture and tag
        return _fetch_repository(name, f"timm/{name}", downloads)
    raise _no_backbone(name)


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
    if weights := weights_in(path):
        return weights
    raise MoteError(f"{path} holds no {' or '.join(WEIGHT_FILES)}. Give --backbone a checkpoint's path.")


def _download(repository: str, filename: str, revision: str | None, downloads: Path | None = None) -> Path:
    with suppress(LocalEntryNotFoundError):
        return Path(hf_hub_download(repository, filename, revision=revision, local_files_only=True))
    try:
        return Path(hf_hub_download(repository, filename, revision=revision, cache_dir=downloads))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        if isinstance(error, HfHubHTTPError) and getattr(error.response, "status_code", 0) in _ABSENT:
            raise MoteError(
                f"huggingface.co has no {filename} of {repository}, or does not let you read it. "
                "Check the name, log in with `hf auth login`, or give --backbone a checkpoint's path."
            ) from error
        wanted = WEIGHT_FILES[0] if filename == _CONFIG else filename
        raise MoteError(
            f"cannot download the backbone {repository} from huggingface.co ({type(error).__name__}). "
            f"Check the name and the network, or fetch its {wanted} and {_CONFIG} on another machine "
            "and give their folder as --backbone."
        ) from error


def _no_backbone(name: str) -> MoteError:
    return MoteError(
        f'there is no backbone "{name}". Give {", ".join(NAMED)}, the name of a ViT on huggingface.co, '
        "such as facebook/dinov2-large, or the path of a checkpoint."
    )


def _fetch_repository(name: str, repository: str, downloads: Path | None) -> tuple[BackboneSpec, Path]:
    """Read the description first, so that most other networks are refused before their weights come."""
    config = _download(repository, _CONFIG, None, downloads)
    revision, preprocessor = config.parent.name, config.with_name(_PREPROCESSOR)
    if "num_hidden_layers" in config.read_text(errors="replace"):  # only transformers has a second file
        with suppress(MoteError):
            preprocessor = _download(repository, _PREPROCESSOR, revision, downloads)
    described = _described(config, preprocessor, repository)
    weights = _download(repository, WEIGHT_FILES[0], revision, downloads)  # never a stranger's pickle
    spec = BackboneSpec(name, sha256_of(weights), **described, repository=repository, revision=revision)
    return spec, weights


def _fetch_timm(name: str, downloads: Path | None) -> tuple[BackboneSpec, Path]:
    import timm

    if not timm.is_model(name):
        raise _no_backbone(name)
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
    weights = _download(config.hf_hub_id, filename, None, downloads)
    described = timm_layout.describe({"architecture": architecture, "pretrained_cfg": config.to_dict()})
    spec = BackboneSpec(name=name, sha256=sha256_of(weights), filename=filename, **described)
    return replace(spec, repository=config.hf_hub_id, revision=weights.parent.name), weights


def _describe_local(weights: Path) -> BackboneSpec:
    sha256 = sha256_of(weights)
    for spec in NAMED.values():
        if spec.sha256 == sha256:
            return replace(spec, repository=None, revision=None)
    config_file = weights.with_name(_CONFIG)
    if not config_file.is_file():
        raise MoteError(
            f"{weights} is not a backbone that mote-edge knows, and no config.json beside it gives its "
            "architecture. Save it with timm's `save_for_hf` or transformers' `save_pretrained`."
        )
    described = _described(config_file, weights.with_name(_PREPROCESSOR), str(config_file))
    return BackboneSpec(
        name=weights.absolute().parent.name, sha256=sha256, filename=weights.name, **described
    )


def _described(config_file: Path, preprocessor_file: Path, source: str) -> Json:
    try:
        config = json.loads(config_file.read_bytes())
        if "architecture" in config:
            return timm_layout.describe(config)
        return transformers_layout.describe(config, preprocessor_file)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise MoteError(
            f"{source} does not describe a timm ViT, or a transformers ViT or DINOv2: {cause}. "
            "Give --backbone one of those."
        ) from error
