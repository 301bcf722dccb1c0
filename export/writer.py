"""Writing a bundle, which replaces the previous one only once it has matched the model."""

import json
import logging
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mote_edge.export.passes import Passes
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.recipe import Recipe
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import (
    CLASSES_A_FILE,
    Task,
    classes_of,
    with_head_files,
)
from mote_edge.runtime.classes.row_files import write_rows
from mote_edge.runtime.encoder.backends.onnx_runtime import CPU, OnnxRuntimeRunner
from mote_edge.runtime.encoder.backends.runner import RunnerOptions
from mote_edge.runtime.encoder.backends.self_test import self_test
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.package.bundle import BUNDLE, Bundle, prune, refuse_other_folder
from mote_edge.runtime.package.manifest import MANIFEST
from mote_edge.runtime.package.signing import Signer
from mote_edge.runtime.package.staging import Staging, writing
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.hardware import usable_cores
from mote_edge.runtime.system.types import Json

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
    precision: str | None = None,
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
    model = replace(model, recipe=model.recipe.with_rule(rule or model.recipe.rule))
    precision = precision or model.precision
    with writing(folder):
        refuse_other_folder(folder)
        earlier = Bundle.peek(folder)
        if signer is None and earlier and "signature" in earlier.manifest:
            log.warning("the bundle in %s was signed, and the new one is not: give --sign KEY", folder)
        with Staging(folder, BUNDLE) as staging:
            content = _stage(staging, model, backbone, model.tasks[:tasks], precision, earlier)
            manifest = json.loads(json.dumps(staging.describe(content)))  # as a reader will see it
            staged = Bundle.described(staging.path, manifest)
            error = _check(staged, earlier)
            if signer:
                staging.adopt(manifest := signer.sign(manifest))
            staging.commit()
        prune(folder, manifest)
    size = sum(entry["bytes"] for entry in manifest["files"].values())
    return Exported(Bundle.described(folder, manifest), size, error)


def start_bundle(folder: Path, backbone: Backbone, recipe: Recipe, precision: str) -> None:
    """Write a bundle with no classes, unless another command just has. It needs no torch and no backend."""
    folder.mkdir(parents=True, exist_ok=True)
    with writing(folder, wait=True):
        if (folder / MANIFEST).exists():
            return
        with Staging(folder, BUNDLE) as staging:
            content = Passes(backbone, precision, recipe.adapters, torch=False).stage(staging)
            staging.describe(
                {
                    **content,
                    "rule": asdict(recipe.rule_on(backbone.spec, backbone.width)),
                    "head": None,
                    "tasks": [],
                }
            )
            staging.commit()


def _check(staged: Bundle, earlier: Bundle | None) -> float:
    """Run the self-test of the full pass, and of each other that is new. Give the full pass's error."""

    def error_of(graph: Bundle) -> float:
        with closing(OnnxRuntimeRunner(graph, RunnerOptions(usable_cores()), {CPU: {}})) as runner:
            return self_test(runner, graph, f"the new {graph.precision} graph, which was not saved,")

    for name, entry in staged.passes.items():
        if not earlier or earlier.passes.get(name) != entry:
            error_of(staged.for_pass(name))
    return error_of(staged)


def _stage(
    staging: Staging,
    model: Model,
    backbone: str | None,
    tasks: Sequence[Task],
    precision: str,
    earlier: Bundle | None,
) -> Json:
    """Add all of a bundle's files, and give its manifest's entries."""
    recipe, classes = model.recipe, len(classes_of(tasks))
    adapters = model.adapters(tasks, universal=recipe.rule.method.universal)
    loaded = model.load_backbone(backbone)
    passes = Passes(loaded, precision, recipe.adapters, adapters)
    content = passes.stage(staging, earlier)
    slices = iter(content["adapters"]["slices"] if adapters else ())
    # In a large catalogue, rows shrink and files hold more. They do so in steps, which few updates cross.
    shrunk = 2 ** min(3, max(0, math.ceil(math.log2(classes / _CLASSES_IN_FULL))))
    entries = []
    for task in tasks:
        rows = replace(model.statistics([task]), training={})
        rows = rows.with_directions(max(1, recipe.rows.directions // shrunk))
        written = write_rows(task, rows, staging.add_arrays, CLASSES_A_FILE * shrunk)
        written = _with_summaries(staging, model, written)
        digest = next(slices)["sha256"] if task.adapter else None
        entries.append(asdict(replace(written, adapter=digest, shared_adapter=None)))
    head = None if recipe.rows.alignment_epochs is None else model.class_statistics(tasks).head
    head_file = None if head is None else staging.add_arrays("head", {"head": head})
    rule = recipe.rule_on(loaded.spec, loaded.width)
    return {**content, "rule": asdict(rule), "head": head_file, "tasks": entries}


def _with_summaries(staging: Staging, model: Model, task: Task) -> Task:
    """Copy the files of the heads other than labelling. The hashes of the photos stay behind."""
    for known in task.classes:
        for head, file in known.heads.items():
            arrays = {key: part[:0] if key == "hashes" else part for key, part in model.arrays(file).items()}
            task = with_head_files(task, head, {known.id: staging.add_arrays("objects", arrays)})
    return task
