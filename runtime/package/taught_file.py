"""The file in which a device's lessons travel to another device, or to a model. It holds no photo."""

from __future__ import annotations

import json
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.examples import LABEL
from mote_edge.runtime.data.names import class_name
from mote_edge.runtime.heads.head import HEADS, head_named
from mote_edge.runtime.heads.label.summaries import preprocessing_in
from mote_edge.runtime.package.bundle import refuse_as_output
from mote_edge.runtime.package.manifest import Format
from mote_edge.runtime.package.migrations.taught_files import present_taught_file
from mote_edge.runtime.system.arrays import pack_arrays, read_arrays
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.files import replacing
from mote_edge.runtime.system.types import Arrays

TAUGHT = Format(
    noun="taught file",
    version=2,
    if_missing="Make one with `mote-edge export taught`.",
    if_damaged="Copy it again, or make it anew with `mote-edge export taught`.",
)
LARGEST_FILE = 4 * 10**9
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, RuntimeError, OSError, MemoryError)


class PackedLesson(NamedTuple):
    key: str
    name: str
    class_id: int
    background: bool
    photos: int
    summaries: dict[str, Arrays]
    """By head."""


@dataclass(frozen=True)
class TaughtFile:
    backbone: str
    """Its name."""
    spaces: dict[str, Arrays]
    """By head."""
    lessons: list[PackedLesson]

    def write(self, path: Path) -> None:
        refuse_as_output(path, "till-1.taught")
        entries = [{k: v for k, v in each._asdict().items() if k != "summaries"} for each in self.lessons]
        index = {
            "format": TAUGHT.name,
            "version": TAUGHT.version,
            "backbone": self.backbone,
            "lessons": entries,
        }
        groups = self.spaces | {
            f"{place}/{head}": summary
            for place, lesson in enumerate(self.lessons)
            for head, summary in lesson.summaries.items()
        }
        arrays = {f"{group}/{key}": part for group, each in groups.items() for key, part in each.items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(
                pack_arrays({"index": np.frombuffer(json.dumps(index).encode(), np.uint8), **arrays})
            )

    @classmethod
    def read(cls, path: Path) -> TaughtFile:
        if not path.is_file() or path.stat().st_size > LARGEST_FILE:
            raise MoteError(f"{path} is not a file of up to {LARGEST_FILE // 10**9} GB. {TAUGHT.if_missing}")
        try:
            arrays = read_arrays(path)
            index = json.loads(arrays.pop("index").tobytes())
            TAUGHT.check(index, path)
            index, arrays = present_taught_file(index, arrays)
            groups: dict[str, Arrays] = defaultdict(dict)
            for name, part in arrays.items():
                group, _, key = name.rpartition("/")
                groups[group][key] = part
            lessons = [
                PackedLesson(
                    str(entry["key"]),
                    class_name(entry["name"]),
                    int(entry["class_id"]),
                    bool(entry["background"]),
                    int(entry["photos"]),
                    {head: groups[f"{place}/{head}"] for head in HEADS if f"{place}/{head}" in groups},
                )
                for place, entry in enumerate(index["lessons"])
            ]
            file = cls(index["backbone"], {head: groups[head] for head in HEADS if head in groups}, lessons)
            file._check()
        except _DAMAGE as error:
            raise MoteError(
                f"{path} is damaged, or is not from `export taught`. {TAUGHT.if_damaged}"
            ) from error
        return file

    def _check(self) -> None:
        preprocessing_in(self.spaces[LABEL])
        for lesson in self.lessons:
            if not (lesson.summaries and 0 < lesson.photos < 2**31):
                raise ValueError("a lesson is empty")
            for head, summary in lesson.summaries.items():
                if not all(np.isfinite(part).all() for part in summary.values()):
                    raise ValueError("its statistics are not numbers")
                head_named(head).check(summary, self.spaces[head])


def is_taught_file(path: Path) -> bool:
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return path.is_file() and path.suffix == ".taught"
    try:
        with zipfile.ZipFile(path) as archive:
            return "index.npy" in archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False
