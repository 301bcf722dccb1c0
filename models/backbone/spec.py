"""What a model records of its backbone, and the backbones that are known by name."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mote_edge.runtime.package.manifest import sha256_of
from mote_edge.runtime.system.types import Json

DEFAULT_BACKBONE = "dinov2-small"
DEFAULT_WIDTH = 384
PAPERS_SHA256 = "2d31bb5597c720912f8ea5e4f1de73909a6911798d78ae5d1b9d63a955fed049"
"""Of timm/vit_base_patch16_224.augreg_in21k, on which both papers' figures were measured."""
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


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
    filename: str = WEIGHT_FILES[0]

    @classmethod
    def from_json(cls, entry: Json) -> BackboneSpec:
        return cls(**{**entry, "mean": tuple(entry["mean"]), "std": tuple(entry["std"])})

    @property
    def patch(self) -> int:
        """The side of a patch in pixels, which timm puts in each architecture's name."""
        named = re.search(r"patch(\d+)", self.architecture)
        return int(np.max(self.arguments.get("patch_size", int(named[1]) if named else 16)))

    def nearest_size(self, size: int) -> int:
        """Round a size to one that the backbone takes."""
        return max(1, round(size / self.patch)) * self.patch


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
            name="dinov2-base",
            sha256="d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
            architecture="vit_base_patch14_dinov2",
            arguments={},
            mean=(0.485, 0.456, 0.406),
            std=(0.229, 0.224, 0.225),
            crop_fraction=0.875,
            default_size=224,
            repository="facebook/dinov2-base",
            revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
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


def weights_in(path: Path) -> Path | None:
    """Give the weights file that a path names, directly or as its folder."""
    return next((each for each in (path, *(path / name for name in WEIGHT_FILES)) if each.is_file()), None)


def is_named(given: str, name: str, sha256: str) -> bool:
    """Say whether `--backbone` means the weights of that name and checksum, with no download."""
    path = Path(given)
    if weights := weights_in(path):
        return sha256_of(weights) == sha256
    known = (spec.sha256 for spec in NAMED.values() if given in (spec.name, spec.repository))
    return sha256 in known or path.name == Path(name).name
