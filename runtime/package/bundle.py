"""A bundle: all that a device needs, in one folder."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mote_edge.runtime.classes.catalogue import Task, object_files
from mote_edge.runtime.classes.row_files import read_rows
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.encoder.graph import IF_DAMAGED, BundleGraph
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.package.manifest import (
    MANIFEST,
    Format,
    check_files,
    consistently,
    read_manifest_alone,
)
from mote_edge.runtime.package.signing import Trust
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json

BUNDLE = Format(
    noun="bundle",
    version=4,
    if_missing="Make one with `mote-edge teach` or `export build`, or name its folder with --bundle.",
    if_damaged=IF_DAMAGED,
)
BUNDLE_FILE = re.compile(
    r"(graph|backbone|adapters|statistics|objects|head|probe-inputs|probe-outputs)-(?P<hash>[0-9a-f]{16})\.(onnx|data|npz)"
)


@dataclass(frozen=True, kw_only=True)
class Bundle(BundleGraph):
    id: str
    rule: Rule
    tasks: tuple[Task, ...]
    head_file: str | None = None

    @classmethod
    def open(cls, folder: Path, trust: Trust | None = None) -> Bundle:
        """Read a bundle, having checked every byte of it and, with `trust`, its signature."""

        def read() -> Bundle:
            manifest = read_manifest_alone(folder, BUNDLE)
            if trust:
                trust.check(manifest, folder)
            check_files(folder, BUNDLE, manifest)
            return cls.described(folder, manifest)

        return consistently(folder, read)

    @classmethod
    def described(cls, folder: Path, manifest: Json) -> Bundle:
        """Read a manifest, without a look at the files."""
        with BUNDLE.parsing(folder):
            graph, probe = manifest["graph"], manifest["probe"]
            bundle = cls(
                folder=folder,
                id=manifest["id"][:16],
                precision=manifest["precision"],
                expert_kind=manifest["experts"],
                preprocessing=Preprocessing(**manifest["preprocessing"]),
                graph=folder / graph["file"],
                input_name=graph["input"],
                output_names=graph["outputs"],
                rule=Rule.from_json(manifest["rule"]),
                tasks=tuple(map(Task.from_json, manifest["tasks"])),
                probe_files=(probe["inputs"], probe["outputs"]),
                head_file=manifest.get("head"),
                manifest=manifest,
                int8_function=graph.get("int8"),
            )
            used = {
                graph["file"],
                *bundle.probe_files,
                *(file for name in bundle.passes for file in bundle.for_pass(name).probe_files),
                *filter(None, [bundle.head_file]),
                *(name for task in bundle.tasks for name in task.statistics),
                *object_files(bundle.tasks),
            }
            if unlisted := used - set(manifest["files"]):
                raise BUNDLE.damaged(folder, f"{min(unlisted)} has no checksum")
            for name, entry in manifest["files"].items():
                named = BUNDLE_FILE.fullmatch(name)
                if not named or named["hash"] != entry["sha256"][:16]:
                    fault = (
                        "is not named after its content"
                        if Path(name).name == name
                        else "lies outside the folder"
                    )
                    raise BUNDLE.damaged(folder, f"{name} {fault}")
        return bundle

    @property
    def exported_as(self) -> str:
        """The `--precision` that gives such a bundle again."""
        return "auto" if self.manifest.get("auto_precision") else self.precision

    def class_statistics(self) -> ClassStatistics:
        head = None if self.head_file is None else self.arrays(self.head_file)["head"]
        return ClassStatistics.of(self.tasks, read_rows(self.tasks, self.arrays), head)


def prune(folder: Path, manifest: Json) -> None:
    """Delete earlier bundles' files, and nothing else."""
    for path in sorted(folder.iterdir()):
        if BUNDLE_FILE.fullmatch(path.name) and path.name not in manifest["files"]:
            path.unlink()


def refuse_other_folder(folder: Path) -> None:
    """Let a bundle be replaced, a damaged one too, but not a model's manifest or some other program's."""
    if not (folder / MANIFEST).exists() or any(folder.glob("graph-*.onnx")):
        return
    with suppress(ValueError, KeyError, TypeError):
        if json.loads((folder / MANIFEST).read_bytes())["format"] == BUNDLE.name:
            return
    raise MoteError(f"{folder} has a {MANIFEST} that is not a bundle's. Give --bundle another folder.")
