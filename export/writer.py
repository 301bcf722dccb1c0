"""Writing a bundle, which replaces the previous one only once it has matched the model."""

import hashlib
import json
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from mote_edge.export.bank import Bank
from mote_edge.export.graph import Branch, Graph
from mote_edge.export.object_graphs import in_torch, stage_object_graphs
from mote_edge.export.probes import probe_pixels
from mote_edge.export.reference import Reference
from mote_edge.export.transformer import INPUT
from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.recipe import ExpertSettings, Recipe
from mote_edge.models.store.model import Model
from mote_edge.runtime.backends.onnx_runtime import CPU, OnnxRuntimeRunner
from mote_edge.runtime.backends.runner import RunnerOptions
from mote_edge.runtime.backends.self_test import self_test
from mote_edge.runtime.classes.catalogue import (
    CLASSES_A_FILE,
    Task,
    classes_of,
    with_experts,
    with_object_files,
)
from mote_edge.runtime.classes.row_files import write_rows
from mote_edge.runtime.decisions.rules import Rule
from mote_edge.runtime.store.bundle import BUNDLE, Bundle, prune, refuse_other_folder
from mote_edge.runtime.store.manifest import MANIFEST, file_fault, manifest_bytes, read_manifest_alone
from mote_edge.runtime.store.object_files import RECIPE, ObjectArrays
from mote_edge.runtime.store.object_graphs import object_graph
from mote_edge.runtime.store.signing import Signer
from mote_edge.runtime.store.staging import Staging, writing
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.hardware import usable_cores
from mote_edge.runtime.system.types import Arrays, Json, Pixels

log = logging.getLogger(__name__)

_CLASSES_IN_FULL = 2048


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
    signer: Signer | None = None,
) -> Exported:
    """Export a model's first `tasks` tasks, or all. `backbone` is where its weights are, if they moved."""
    if not model.tasks:
        raise MoteError(
            f"the model in {model.folder} has no classes. Teach it some with `mote-edge train add IMAGES`."
        )
    if tasks is not None and tasks > len(model.tasks):
        raise MoteError(
            f"--tasks {tasks} is more than the {len(model.tasks)} that the model in {model.folder} has. "
            "Lower --tasks, or leave it out to export them all."
        )
    model = replace(model, recipe=replace(model.recipe, rule=rule or model.recipe.rule))
    with writing(folder):
        refuse_other_folder(folder)
        if signer is None and b'"signature":' in (manifest_bytes(folder) or b""):
            log.warning("the bundle in %s was signed, and the new one is not: give --sign KEY", folder)
        with Staging(folder, BUNDLE) as staging:
            content = _stage(staging, model, backbone, model.tasks[:tasks], precision)
            manifest = json.loads(json.dumps(staging.describe(content)))  # as a reader will see it
            staged = Bundle.described(staging.path, manifest)
            with closing(OnnxRuntimeRunner(staged, RunnerOptions(usable_cores()), {CPU: {}})) as runner:
                error = self_test(runner, staged, f"the new {precision} graph, which was not saved,")
            if manifest["object_graphs"] != _earlier_object_graphs(staging, content["backbone"]["file"]):
                for graph in (object_graph(staged, "dense"), object_graph(staged, "close")):
                    with closing(
                        OnnxRuntimeRunner(graph, RunnerOptions(usable_cores()), {CPU: {}})
                    ) as runner:
                        self_test(
                            runner, graph, f"the new {precision} graph for objects, which was not saved,"
                        )
            if signer:
                staging.adopt(manifest := signer.sign(manifest))
            staging.commit()
        prune(folder, manifest)
    size = sum(entry["bytes"] for entry in manifest["files"].values())
    return Exported(Bundle.described(folder, manifest), size, error)


def start_bundle(folder: Path, backbone: Backbone, recipe: Recipe, precision: str) -> None:
    """Write a bundle with no classes, unless another command just has. It needs neither torch nor a
    backend."""
    folder.mkdir(parents=True, exist_ok=True)
    with writing(folder, wait=True):
        if (folder / MANIFEST).exists():
            return
        with Staging(folder, BUNDLE) as staging:
            reference = Reference(backbone)
            content = _stage_graph(
                staging,
                backbone,
                precision,
                reference.outputs(),
                recipe.adapters,
                None,
                reference.of_object_graph,
            )
            staging.describe({**content, "rule": asdict(recipe.rule), "head": None, "tasks": []})
            staging.commit()


def _stage(staging: Staging, model: Model, given: str | None, tasks: Sequence[Task], precision: str) -> Json:
    from mote_edge.models.backbone.network import Experts, Network  # which need torch

    backbone, settings = model.load_backbone(given), model.recipe.adapters
    adapters = model.adapters(tasks, universal=model.recipe.rule.method.universal)
    experts = adapters and Experts(adapters, settings.experts, settings.placement)
    expected = Network(backbone).features(probe_pixels(model.size), experts).arrays()
    content = _stage_graph(staging, backbone, precision, expected, settings, adapters)
    slices = zip(
        with_experts(tasks), content["adapters"]["slices"] if content["adapters"] else (), strict=False
    )
    digests = {task.id: piece["sha256"] for task, piece in slices}
    head = None if model.recipe.rows.alignment_epochs is None else model.knowledge(tasks).head
    # In a large catalogue, rows shrink and files hold more, in steps, so that few updates carry all.
    shrunk = 2 ** min(3, max(0, math.ceil(math.log2(len(classes_of(tasks)) / _CLASSES_IN_FULL))))
    directions, a_file = max(1, model.recipe.rows.directions // shrunk), CLASSES_A_FILE * shrunk
    rows = (replace(model.statistics([task]), training={}).with_directions(directions) for task in tasks)
    written = (
        write_rows(task, each, staging.add_arrays, a_file) for task, each in zip(tasks, rows, strict=True)
    )
    files = {
        known.id: staging.add_arrays("objects", replace(arrays, hashes=frozenset()).to_arrays())
        for known, _ in classes_of(tasks)
        if (arrays := known.objects and ObjectArrays.from_arrays(model.arrays(known.objects)))
    }
    return {
        **content,
        "rule": asdict(model.recipe.rule),
        "head": None if head is None else staging.add_arrays("head", {"head": head}),
        "tasks": [
            asdict(replace(with_object_files(task, files), adapter=digests.get(task.id), shared_adapter=None))
            for task in written
        ],
    }


def _stage_graph(
    staging: Staging,
    backbone: Backbone,
    precision: str,
    expected: Arrays,
    settings: ExpertSettings,
    adapters: Adapters | None = None,
    reference: Callable[[str, Backbone, Pixels], Arrays] = in_torch,
) -> Json:
    """`expected` is what the graph should give for the probes."""
    branch, listed = None, None
    if adapters:
        bank = Bank.of(adapters, np.float16 if precision == "fp16" else np.float32)
        file = staging.add("adapters", ".data", np.ascontiguousarray(bank.rows).data.cast("B"))
        slices = [
            {
                "sha256": hashlib.sha256(row.data).hexdigest(),
                "offset": index * row.nbytes,
                "bytes": row.nbytes,
            }
            for index, row in enumerate(bank.rows)
        ]
        branch, listed = (
            Branch(bank, file, settings.experts, settings.placement),
            {"file": file, "slices": slices},
        )
    graph = Graph(backbone, precision, branch)
    weights_file = staging.add("backbone", ".data", graph.backbone_weights)
    graph_file = staging.add("graph", ".onnx", graph.finish(weights_file).SerializeToString())
    pixels = probe_pixels(backbone.preprocessing.size)
    return {
        "precision": precision,
        "experts": settings.experts,
        "backbone": {"name": backbone.spec.name, "sha256": backbone.spec.sha256, "file": weights_file},
        "preprocessing": asdict(backbone.preprocessing),
        "graph": {"file": graph_file, "input": INPUT, "outputs": {name: name for name in graph.output_names}},
        "object_graphs": _kept_object_graphs(staging, weights_file)
        or stage_object_graphs(staging, backbone, graph, weights_file, reference),
        "object_recipe": RECIPE,
        "adapters": listed,
        "probe": {
            "inputs": staging.add_arrays("probe-inputs", {"pixels": pixels}),
            "outputs": staging.add_arrays(
                "probe-outputs", {name: expected[name] for name in graph.output_names}
            ),
        },
    }


def _earlier_object_graphs(staging: Staging, weights_file: str) -> Json | None:
    """Give those of the bundle that is being replaced, if they read the same weights."""
    with suppress(MoteError, KeyError):
        earlier = read_manifest_alone(staging.path.parent, BUNDLE)
        if (earlier["backbone"]["file"], earlier["object_recipe"]) == (weights_file, RECIPE):
            return dict(earlier["object_graphs"])
    return None


def _kept_object_graphs(staging: Staging, weights_file: str) -> Json | None:
    """Stage them again. They owe nothing to any class, so neither an export nor an update need pay for
    them."""
    graphs = _earlier_object_graphs(staging, weights_file) or {}
    names = [name for graph in graphs.values() for name in (graph["file"], *graph["probe"].values())]
    files = read_manifest_alone(staging.path.parent, BUNDLE)["files"] if graphs else {}
    if any(file_fault(staging.path.parent, name, files[name]) for name in names):
        return None
    for name in names:
        role, suffix = name.rpartition("-")[0], Path(name).suffix
        staging.add(role, suffix, (staging.path.parent / name).read_bytes())
    return graphs
