"""A bundle: all that a device needs, in one folder."""

from __future__ import annotations

import json
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mote_edge.runtime.classes.catalogue import Task, head_files
from mote_edge.runtime.classes.database import FILE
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
from mote_edge.runtime.package.migrations.manifests import VERSION, present_bundle
from mote_edge.runtime.package.migrations.object_statistics import present_object_statistics
from mote_edge.runtime.package.signing import Trust
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays, Json

BUNDLE = Format(
    noun="bundle",
    version=VERSION,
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
    head_file: str | None
    exported_as: str
    """The `--precision` that gives such a bundle again."""
    manifest: Json = field(repr=False, compare=False)
    """As stored, in any version: what the id, the signature and updates are of."""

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
    def peek(cls, folder: Path) -> Bundle | None:
        """Read the manifest of a folder's bundle, unless it has none or a damaged one."""
        with suppress(MoteError):
            return cls.described(folder, read_manifest_alone(folder, BUNDLE))
        return None

    @classmethod
    def described(cls, folder: Path, manifest: Json) -> Bundle:
        """Read a stored manifest, without opening the files that it lists."""
        with BUNDLE.parsing(folder):
            present = present_bundle(manifest)
            graph, probe = present["graph"], present["probe"]
            bundle = cls(
                folder=folder,
                id=present["id"][:16],
                precision=present["precision"],
                exported_as="auto" if present["auto_precision"] else present["precision"],
                expert_kind=present["experts"],
                backbone=present["backbone"]["sha256"],
                weights_file=present["backbone"]["file"],
                preprocessing=Preprocessing(**present["preprocessing"]),
                graph=folder / graph["file"],
                full_pass_id=graph["id"],
                input_name=graph["input"],
                output_names=graph["outputs"],
                int8_function=graph["int8"],
                passes=present["passes"],
                rule=Rule.from_json(present["rule"]),
                tasks=tuple(map(Task.from_json, present["tasks"])),
                probe_files=(probe["inputs"], probe["outputs"]),
                head_file=present["head"],
                manifest=manifest,
            )
            used = {
                graph["file"],
                *bundle.probe_files,
                *(file for name in bundle.passes for file in bundle.for_pass(name).probe_files),
                *filter(None, [bundle.head_file]),
                *(name for task in bundle.tasks for name in task.statistics),
                *head_files(bundle.tasks),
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

    def arrays(self, name: str) -> Arrays:
        return present_object_statistics(super().arrays(name))

    def class_statistics(self) -> ClassStatistics:
        head = None if self.head_file is None else self.arrays(self.head_file)["head"]
        return ClassStatistics.of(self.tasks, read_rows(self.tasks, self.arrays), head)


def prune(folder: Path, manifest: Json) -> None:
    """Delete earlier bundles' files, and nothing else."""
    for path in sorted(folder.iterdir()):
        if BUNDLE_FILE.fullmatch(path.name) and path.name not in manifest["files"]:
            path.unlink()


def refuse_other_folder(folder: Path) -> None:
    """Refuse to write a bundle into a folder that has a model's manifest, or another program's."""
    if not (folder / MANIFEST).exists() or any(folder.glob("graph-*.onnx")):
        return
    with suppress(ValueError, KeyError, TypeError):
        if json.loads((folder / MANIFEST).read_bytes())["format"] == BUNDLE.name:
            return
    raise MoteError(f"{folder} has a {MANIFEST} that is not a bundle's. Give --bundle another folder.")


def refuse_as_output(path: Path, example: str) -> None:
    if path.is_dir() or path.name == MANIFEST or BUNDLE_FILE.fullmatch(path.name) or path.name == FILE:
        raise MoteError(f"{path} is a folder or a bundle's own file. Give --out a name such as {example}.")
    if path.is_file() and path.stat().st_size and not _is_package(path, Path(example).suffix):
        raise MoteError(
            f"{path} is another kind of file, which would be lost. Give --out a name such as {example}."
        )


def _is_package(path: Path, suffix: str) -> bool:
    """Tell whether a file is named as one of our packages, or has an update's or a taught file's index."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return not {"update.json", "index.npy"}.isdisjoint(archive.namelist())
    return path.suffix == suffix
