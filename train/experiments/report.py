"""An experiment's three result files, and the pictures in its page."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mote_edge.reports.rendering import chart, render
from mote_edge.runtime.system.types import Json
from mote_edge.train.experiments.embedding import draw_embedding, embeddable_run
from mote_edge.train.experiments.folder import write_json, write_whole
from mote_edge.train.experiments.methods import RUNS, rows_of
from mote_edge.train.experiments.results import METRICS, as_csv, collect, percent

log = logging.getLogger(__name__)

_MOST_LABELLED_CELLS = 12
_HEADLINES = {"whitened", "ridge", "finetune", *(rows_of(run)[0].name for run in RUNS)}


def write_results(out: Path) -> Json:
    """Write results.json, results.csv and report.html, for all that the folder holds."""
    results = collect(out)
    write_json(out / "results.json", results)
    write_whole(out / "results.csv", as_csv(results).encode("utf-8-sig"))
    rows = results["rows"]
    if len({tuple(seed["seed"] for seed in row["seeds"]) for row in rows}) > 1:
        log.warning("not all rows have the same seeds, so compare their means with care")
    headlines = [row for row in rows if row["name"] in _HEADLINES or row["group"] == "Rescored"]
    limited = [row for row in rows if row["group"] == "Adapter limits" or row["name"] == "mote"]
    run = embeddable_run(out)
    page = render(
        Path(__file__).with_name("report.html"),
        results=results,
        metrics=METRICS,
        percent=percent,
        curves=chart(partial(_draw_curves, headlines), 10, 4.2),
        matrices=_grid(
            [row for row in headlines if row["avg"]], "matrix", "test photos of task", "after task"
        ),
        firing=_grid(
            [row for row in headlines if row["seeds"][0]["firing"]], "firing", "expert", "photos of task"
        ),
        limits=chart(partial(_draw_limits, limited), 6, 3.4) if len(limited) > 1 else None,
        embedding=run and chart(partial(draw_embedding, run), 10.5, 4.3),
        embedded_run=run and run.folder,
    )
    write_whole(out / "report.html", page.encode())
    return results


def _draw_curves(rows: list[Json], figure: Figure) -> None:
    axes = figure.subplots()
    for row in rows:
        seeds = 100 * np.array([seed["accuracy"] for seed in row["seeds"]], float)
        stages, mean = np.arange(1, seeds.shape[1] + 1), seeds.mean(axis=0)
        style: Json = (
            {"marker": "o", "markersize": 3}
            if row["avg"]
            else {"marker": "*", "markersize": 12, "linestyle": ""}
        )
        (line,) = axes.plot(stages, mean, label=f" {row['title']}", **style)  # a leading _ would hide it
        if len(seeds) > 1:
            deviation = seeds.std(axis=0, ddof=1)
            axes.fill_between(stages, mean - deviation, mean + deviation, color=line.get_color(), alpha=0.15)
    _finish(axes, "after task", "accuracy on all classes so far, %")
    figure.legend(loc="outside right upper", frameon=False)


def _draw_limits(rows: list[Json], figure: Figure) -> None:
    axes, rows = figure.subplots(), sorted(rows, key=lambda row: row["adapters"])
    shared = set.intersection(*({seed["seed"] for seed in row["seeds"]} for row in rows))
    for key in ("avg", "last") if shared else ():
        values = 100 * np.array(
            [[seed[key] for seed in row["seeds"] if seed["seed"] in shared] for row in rows]
        )
        deviations = values.std(axis=1, ddof=1) if len(shared) > 1 else None
        adapters = [row["adapters"] for row in rows]
        axes.errorbar(adapters, values.mean(axis=1), deviations, marker="o", label=METRICS[key])
    _finish(axes, "adapters", "accuracy, %")
    axes.legend(frameon=False)


def _finish(axes: Any, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)


def _grid(rows: list[Json], key: str, x: str, y: str) -> list[tuple[str, str]]:
    return [(row["title"], chart(_heat_map(row, key, x, y), 3.55, 3.5)) for row in rows]


def _heat_map(row: Json, key: str, x: str, y: str) -> Callable[[Figure], None]:
    """Show percentages, averaged over the seeds. Lines may be shorter than the longest."""
    tables = [seed[key] for seed in row["seeds"]]
    width = max(len(line) for table in tables for line in table)
    cells = 100 * np.mean(
        [[line + [np.nan] * (width - len(line)) for line in table] for table in tables], axis=0
    )

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        extent = (0.5, width + 0.5, len(cells) + 0.5, 0.5)
        image = axes.imshow(
            cells, "Blues", vmin=0, vmax=100, extent=extent, interpolation="nearest", aspect="auto"
        )
        axes.set(xlabel=x, ylabel=y)
        axes.set_title(row["title"], fontsize=8)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True))
        if max(cells.shape) > _MOST_LABELLED_CELLS:
            figure.colorbar(image)
            return
        for line, column in np.argwhere(~np.isnan(cells)):
            value = cells[line, column]
            colour = "white" if value > 55 else "black"
            axes.text(
                column + 1, line + 1, f"{value:.0f}", ha="center", va="center", fontsize=7, color=colour
            )

    return draw
