"""A bundle: all that a device needs, in one folder."""

from __future__ import annotations

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mote_edge.runtime.bundle.catalogue import Task
from mote_edge.runtime.bundle.store import Format, read_manifest
from mote_edge.runtime.decisions.knowledge import Knowledge
from mote_edge.runtime.decisions.rules import Rule
from mote_edge.runtime.decisions.statistics import Arrays, Statistics
from mote_edge.runtime.preprocessing import Preprocessing

BUNDLE = Format(
    noun="bundle",
    version=2,
    if_missing="Make one with `mote-edge export build`, or name its folder with --bundle.",
    if_damaged="Copy it again, or make it anew with `mote-edge export build`.",
)


@dataclass(frozen=True)
class Bundle:
    folder: Path
    id: str
    precision: str
    expert_kind: str
    preprocessing: Preprocessing
    graph: Path
    """Its name holds its hash, and it names its weights' files by theirs."""
    input_name: str
    output_names: dict[str, str]
    """The graph's name for each field of `Features`."""
    rule: Rule
    tasks: tuple[Task, ...]
    probe_files: tuple[str, str]
    head_file: str | None = None

    @classmethod
    def open(cls, folder: Path) -> Bundle:
        """Read a bundle, having checked every byte of it."""
        manifest = read_manifest(folder, BUNDLE)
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
            )
            used = {
                graph["file"],
                *bundle.probe_files,
                *filter(None, [bundle.head_file]),
                *(name for task in bundle.tasks for name in task.statistics),
            }
            if unlisted := used - set(manifest["files"]):
                raise BUNDLE.damaged(folder, f"{min(unlisted)} has no checksum")
        return bundle

    def arrays(self, name: str) -> Arrays:
        with np.load(self.folder / name, allow_pickle=False) as arrays:
            return dict(arrays)

    def statistics(self) -> Statistics:
        names = (name for task in self.tasks for name in task.statistics)
        return Statistics.join([Statistics.from_arrays(self.arrays(name)) for name in names])

    def knowledge(self) -> Knowledge:
        head = None if self.head_file is None else self.arrays(self.head_file)["head"]
        return Knowledge.of(self.tasks, self.statistics(), head)


def pack_arrays(arrays: Arrays) -> bytes:
    """Give the bytes of an .npz file, which depend on the arrays alone."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()
