"""The file in which a device's rows travel to a model. It holds no photo."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.device.combining import Combined
from mote_edge.runtime.device.object_classes import ObjectClasses
from mote_edge.runtime.device.spaces import preprocessing_in
from mote_edge.runtime.package.bundle import BUNDLE_FILE
from mote_edge.runtime.package.layer import Batch, class_name
from mote_edge.runtime.package.manifest import MANIFEST, Format
from mote_edge.runtime.package.object_files import RECIPE, ObjectArrays
from mote_edge.runtime.package.staging import write_durably
from mote_edge.runtime.system.arrays import pack_arrays, read_arrays
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays

TAUGHT = Format(
    noun="taught file",
    version=1,
    if_missing="Make one with `mote-edge export taught`.",
    if_damaged="Copy it again, or make it anew with `mote-edge export taught`.",
)
LARGEST_FILE = 4 * 10**9
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, RuntimeError, OSError, MemoryError)


@dataclass(frozen=True)
class TaughtFile:
    backbone: str
    space: Arrays
    batches: list[Batch]
    rows: Statistics
    """One for each batch."""
    objects: dict[Batch, ObjectArrays] = field(default_factory=dict)
    """The batches that teach where things are."""

    @classmethod
    def of(cls, combined: Combined) -> TaughtFile:
        """Take the batches that fit the bundle. A class of the bundle goes by its name in the model."""

        def named(batch: Batch, name: str) -> Batch:
            return replace(batch, name=known.name if (known := combined.bundle_class(name)) else name)

        batches = [named(batch, name) for name in combined.batches for batch in combined.usable(name)]
        objects = {
            named(batch, name): arrays
            for name in combined.classes
            for batch, arrays in ObjectClasses().taught(combined, name)
        }
        if not (batches or objects):
            raise MoteError(
                f"nothing has been taught in {combined.bundle.folder} for this bundle. See `mote-edge teach`."
            )
        parts = [Statistics.from_arrays(combined.arrays[batch.id]) for batch in batches]
        rows = Statistics.join(parts) if parts or not combined.own else combined.own.clusters.rows(slice(0))
        return cls(combined.bundle.manifest["backbone"]["name"], combined.space, batches, rows, objects)

    def write(self, path: Path) -> None:
        if path.is_dir() or path.name == MANIFEST or BUNDLE_FILE.fullmatch(path.name):
            raise MoteError(
                f"{path} is a folder or a bundle's own file. Give --out a name such as till-1.taught."
            )
        index = {
            "format": TAUGHT.name,
            "version": TAUGHT.version,
            "backbone": self.backbone,
            "batches": list(map(asdict, self.batches)),
            "objects": list(map(asdict, self.objects)),
        }
        arrays = {
            "index": np.frombuffer(json.dumps(index).encode(), np.uint8),
            **self.space,
            **self.rows.to_arrays(),
            **{
                f"objects.{place}.{name}": part
                for place, each in enumerate(self.objects.values())
                for name, part in each.to_arrays().items()
            },
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        try:
            write_durably(partial, [pack_arrays(arrays)])
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    @classmethod
    def read(cls, path: Path) -> TaughtFile:
        if not path.is_file() or path.stat().st_size > LARGEST_FILE:
            raise MoteError(f"{path} is not a file of up to {LARGEST_FILE // 10**9} GB. {TAUGHT.if_missing}")
        try:
            arrays = read_arrays(path)
            index = json.loads(arrays["index"].tobytes())
            TAUGHT.check(index, path)
            batches, boxed = (
                [Batch(**{**entry, "name": class_name(entry["name"])}) for entry in entries]
                for entries in (index["batches"], index.get("objects", ()))
            )
            parts: list[Arrays] = [{} for _ in boxed]
            for key in [key for key in arrays if key.startswith("objects.")]:
                _, place, name = key.split(".", 2)
                parts[int(place)][name] = arrays.pop(key)
            taught = cls(
                index["backbone"],
                {key: arrays[key] for key in ("preprocessing", "probes")},
                batches,
                Statistics.from_arrays(arrays),
                dict(zip(boxed, map(ObjectArrays.from_arrays, parts), strict=True)),
            )
            taught._check()
        except _DAMAGE as error:
            raise MoteError(
                f"{path} is damaged, or is not from `export taught`. {TAUGHT.if_damaged}"
            ) from error
        return taught

    def _check(self) -> None:
        rows, parts = self.rows, self.rows.to_arrays().values()
        preprocessing_in(self.space)
        for each in self.objects.values():
            if each.recipe == RECIPE:
                ObjectArrays.join([each, each])  # which fails on arrays of other shapes
        if not all(len(part) == len(self.batches) and np.isfinite(part).all() for part in parts):
            raise ValueError("its rows are not its batches'")
        if (rows.counts < 1).any() or rows.descriptor.means.shape[1:] != self.space["probes"].shape[1:]:
            raise ValueError("its rows are not of its features")
