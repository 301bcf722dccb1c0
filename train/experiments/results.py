"""All of an experiment's rows, summed up over its seeds, as JSON and CSV."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.system.wording import spreadsheet_cell
from mote_edge.train.experiments.folder import DESCRIPTION, RunFolder, read_json, scored_runs
from mote_edge.train.experiments.methods import GROUPS
from mote_edge.train.experiments.scoring import forgetting

METRICS = {
    "avg": "Avg",
    "last": "Last",
    "forgetting": "Forgetting",
    "task_identification": "Task identification",
}
_COSTS = ("adapters", "trainable_parameters", "adapter_bytes", "class_bytes")


def collect(out: Path) -> Json:
    """Read every finished row. Accuracies are from 0 to 1; what was not measured is null."""
    description, runs = read_json(out / DESCRIPTION), scored_runs(out)
    if not description or not runs:
        raise MoteError(f"{out} holds no finished run. Make one with `mote-edge experiment run`.")
    ends = {stage["data"]: index + 1 for index, stage in enumerate(description["stages"])}
    rows: dict[str, Json] = {}
    for run in runs:
        for name, result in run.read("rows.json").items():
            heading = {
                "name": name,
                "run": run.name,
                **{key: result[key] for key in ("title", "group", *_COSTS)},
            }
            rows.setdefault(name, {**heading, "seeds": []})["seeds"].append(_of_seed(run, result, ends))
    for row in rows.values():
        row |= {key: _spread([seed[key] for seed in row["seeds"]]) for key in (*METRICS, "ms_per_image")}
        row["avg_after"] = {
            name: _spread([seed["avg_after"][name] for seed in row["seeds"]]) for name in ends
        }
    model = read_json(runs[0].model / "manifest.json")
    return {
        **description,
        "backbone": model["backbone"]["name"],
        "size": model["size"],
        "recipes": {run.name: run.read("recipe.json") for run in runs if run.name != "frozen"},
        "timed_on": sorted({run.read("timing.json").get("device", "") for run in runs} - {""}),
        "rows": sorted(rows.values(), key=lambda row: GROUPS.index(row["group"])),
    }


def _of_seed(run: RunFolder, result: Json, ends: dict[str, int]) -> Json:
    accuracy, passes_ms = result["accuracy"], run.read("timing.json").get(str(result["branches"]))
    staged = None not in accuracy
    return {
        "seed": run.seed,
        "avg": fmean(accuracy) if staged else None,
        "last": accuracy[-1],
        "forgetting": forgetting(result["matrix"]) if staged and len(accuracy) > 1 else None,
        "avg_after": {name: fmean(accuracy[:end]) if staged else None for name, end in ends.items()},
        "ms_per_image": None if passes_ms is None else passes_ms + result["decision_ms"],
        **{key: result[key] for key in ("task_identification", "accuracy", "matrix", "firing")},
    }


def _spread(values: Sequence[float | None]) -> Json | None:
    """Give the mean, and the sample deviation if there are several seeds."""
    measured = [value for value in values if value is not None]
    if not measured:
        return None
    return {"mean": fmean(measured), "deviation": stdev(measured) if len(measured) > 1 else None}


def percent(spread: Json | None) -> str:
    if spread is None:
        return "-"
    return f"{100 * spread['mean']:.2f}" + (
        "" if spread["deviation"] is None else f" ± {100 * spread['deviation']:.2f}"
    )


def as_csv(results: Json) -> str:
    """Write a line for each row and seed."""
    text, stages, data = io.StringIO(), range(1, len(results["stages"]) + 1), results["data"]
    lines = csv.writer(text)
    later = [*(f"avg_after_{name}" for name in data), *(f"accuracy_{stage}" for stage in stages)]
    lines.writerow(["row", "seed", *METRICS, "ms_per_image", *_COSTS, *later])
    for row in results["rows"]:
        for seed in row["seeds"]:
            figures = [*(seed[key] for key in (*METRICS, "ms_per_image")), *(row[key] for key in _COSTS)]
            lines.writerow(
                [
                    spreadsheet_cell(row["name"]),
                    seed["seed"],
                    *figures,
                    *seed["avg_after"].values(),
                    *seed["accuracy"],
                ]
            )
    return text.getvalue()
