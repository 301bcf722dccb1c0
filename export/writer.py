"""Writing a bundle, which replaces the previous one only once it has matched the model."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from mote_edge.export.bank import Bank
from mote_edge.export.graph import GRAPHS, INPUT
from mote_edge.export.probes import probe_pixels
from mote_edge.models.backbone import Backbone
from mote_edge.models.experts import extract_features
from mote_edge.models.folder import Model
from mote_edge.runtime.backends.choice import usable_cores
from mote_edge.runtime.backends.onnx_runtime import CPU, OnnxRuntimeRunner
from mote_edge.runtime.backends.runner import RunnerOptions
from mote_edge.runtime.backends.self_test import self_test
from mote_edge.runtime.bundle.catalogue import Task, with_experts
from mote_edge.runtime.bundle.format import BUNDLE, Bundle, pack_arrays, prune, refuse_other_folder
from mote_edge.runtime.bundle.staging import Staging, writing
from mote_edge.runtime.bundle.store import Json
from mote_edge.runtime.decisions.features import Features
from mote_edge.runtime.decisions.rules import Rule
from mote_edge.runtime.errors import MoteError


@dataclass(frozen=True)
class Exported:
    bundle: Bundle
    bytes: int
    error: float
    """The largest relative difference between the graph's features and PyTorch's, on the probes."""


def export_bundle(
    model: Model,
    folder: Path,
    *,
    tasks: int | None = None,
    precision: str = "fp32",
    backbone: str | None = None,
    rule: Rule | None = None,
) -> Exported:
    """Export a model's first `tasks` tasks, or all. `backbone` is where its weights are, if they moved."""
    if tasks is not None and tasks > len(model.tasks):
        raise MoteError(
            f"--tasks {tasks} is more than the {len(model.tasks)} that the model in {model.folder} has. "
            "Lower --tasks, or leave it out to export them all."
        )
    model = replace(model, recipe=replace(model.recipe, rule=rule or model.recipe.rule))
    with writing(folder):
        refuse_other_folder(folder)
        with Staging(folder, BUNDLE) as staging:
            content = _stage(staging, model, model.load_backbone(backbone), model.tasks[:tasks], precision)
            files = staging.describe(content)["files"]
            staged = Bundle.open(staging.path)
            with closing(OnnxRuntimeRunner(staged, RunnerOptions(usable_cores()), {CPU: {}})) as runner:
                error = self_test(runner, staged, f"the new {precision} graph, which was not saved,")
            staging.commit()
        prune(folder, staged.manifest)
        return Exported(Bundle.open(folder), sum(entry["bytes"] for entry in files.values()), error)


def _stage(staging: Staging, model: Model, backbone: Backbone, tasks: Sequence[Task], precision: str) -> Json:
    recipe = model.recipe
    adapters = model.branches(tasks, backbone, universal=recipe.rule.universal)
    bank = Bank.of(adapters, np.float16 if precision == "fp16" else np.float32)
    bank_file = staging.add("adapters", ".data", bank.rows.tobytes())
    graph = GRAPHS[recipe.experts](backbone, bank, bank_file, precision, recipe.placement)
    weights_file = staging.add("backbone", ".data", graph.backbone_weights)
    graph_file = staging.add("graph", ".onnx", graph.finish(weights_file).SerializeToString())
    slices = [
        {
            "sha256": hashlib.sha256(row.tobytes()).hexdigest(),
            "offset": index * row.nbytes,
            "bytes": row.nbytes,
        }
        for index, row in enumerate(bank.rows)
    ]
    digests = {
        task.id: str(piece["sha256"]) for task, piece in zip(with_experts(tasks), slices, strict=False)
    }
    entries = []
    for task in tasks:
        arrays = replace(model.statistics([task]), training={}).to_arrays()
        statistics_file = staging.add("statistics", ".npz", pack_arrays(arrays))
        entries.append(asdict(replace(task, adapter=digests.get(task.id), statistics=(statistics_file,))))
    head = model.knowledge(tasks).head
    pixels = probe_pixels(model.size)
    expected = extract_features(backbone, recipe.experts, adapters, pixels, recipe.placement)
    return {
        "precision": precision,
        "experts": recipe.experts,
        "backbone": {"name": model.backbone.name, "sha256": model.backbone.sha256, "file": weights_file},
        "preprocessing": asdict(backbone.preprocessing),
        "graph": {"file": graph_file, "input": INPUT, "outputs": {name: name for name in Features._fields}},
        "adapters": {"file": bank_file, "slices": slices},
        "rule": asdict(recipe.rule),
        "head": None if head is None else staging.add("head", ".npz", pack_arrays({"head": head})),
        "probe": {
            "inputs": staging.add("probe-inputs", ".npz", pack_arrays({"pixels": pixels})),
            "outputs": staging.add("probe-outputs", ".npz", pack_arrays(expected._asdict())),
        },
        "tasks": entries,
    }
