"""An experiment's folder. Each file appears whole or not at all, so that a stopped run can go on."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mote_edge.runtime.system.arrays import pack_arrays
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Arrays, Json
from mote_edge.train.experiments.methods import RUNS

DESCRIPTION = "experiment.json"


@dataclass(frozen=True)
class RunFolder:
    """One run with one seed."""

    experiment: Path
    seed: int
    name: str

    @property
    def path(self) -> Path:
        return self.experiment / f"seed-{self.seed}" / self.name

    @property
    def model(self) -> Path:
        return self.path / "model"

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def keep(self, name: str, make: Callable[[], Arrays]) -> None:
        """Save some arrays, unless an earlier run has."""
        if not self.has(name):
            write_whole(self.path / name, pack_arrays(make()))

    def arrays(self, name: str) -> Arrays:
        try:
            with np.load(self.path / name, allow_pickle=False) as arrays:
                return dict(arrays)
        except Exception as error:  # zipfile, zlib and numpy each fail in their own way
            raise _damaged(self.path / name, error) from error

    def read(self, name: str) -> Json:
        return read_json(self.path / name)

    def update(self, name: str, entries: Json) -> None:
        write_json(self.path / name, self.read(name) | entries)


def scored_runs(experiment: Path) -> list[RunFolder]:
    """List the runs that have results, by method and then seed."""
    seeds = sorted(int(path.name[5:]) for path in experiment.glob("seed-*") if path.name[5:].isdecimal())
    runs = (RunFolder(experiment, seed, name) for name in RUNS for seed in seeds)
    return [run for run in runs if run.has("rows.json")]


def agree(path: Path, wanted: Json) -> None:
    """Record what some results are made with, and refuse to mix them with results of anything else."""
    if stored := read_json(path):
        refuse_difference(path.parent, stored, json.loads(json.dumps(wanted)))
    else:
        write_json(path, wanted)


def refuse_difference(folder: Path, stored: Json, wanted: Json) -> None:
    for key, value in wanted.items():
        if stored.get(key, value) != value:
            raise MoteError(
                f"{folder} was started with {key.replace('_', ' ')} {stored[key]}, not {value}. "
                "Give the same settings to go on, or another --out."
            )


def read_json(path: Path) -> Json:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise _damaged(path, error) from error


def write_json(path: Path, content: Json) -> None:
    write_whole(path, json.dumps(content, indent=1, ensure_ascii=False).encode())


def write_whole(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}")
    unfinished.write_bytes(data)
    unfinished.replace(path)


def _damaged(path: Path, error: Exception) -> MoteError:
    return MoteError(f"cannot read {path}: {error}. Delete it, and `experiment run` will make it again.")
