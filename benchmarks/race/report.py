"""The race as text, and as a picture."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from benchmarks.race.entrant import Entrant
from benchmarks.race.limit import PRODUCT, PRODUCT_OPERATIONS
from benchmarks.race.ours import ROUTED
from benchmarks.race.peers import LOOP, PLAIN
from matplotlib.figure import Figure

from mote_edge.runtime.system.wording import table

Kind = tuple[str, str, str]


def by_kind(entrants: Sequence[Entrant]) -> dict[Kind, dict[int | None, Entrant]]:
    kinds: dict[Kind, dict[int | None, Entrant]] = {}
    for each in entrants:
        kinds.setdefault((each.name, each.precision, each.backend), {})[each.tasks] = each
    return kinds


def medians(entrants: Sequence[Entrant], tasks: Sequence[int]) -> str:
    rows = [["median ms, by tasks", "any", *map(str, tasks)]]
    for kind, row in by_kind([each for each in entrants if each.name != PRODUCT]).items():
        cells = [f"{row[count].median:.1f}" if count in row else "" for count in (None, *tasks)]
        rows.append([", ".join(kind), *cells])
    return table(rows)


def ratios(entrants: Sequence[Entrant], operations: dict[str, Counter[str]]) -> Iterator[str]:
    """`operations` holds those of the graph with ten routed experts, in each precision."""
    kinds = by_kind(entrants)
    rates = {key: PRODUCT_OPERATIONS / kinds[PRODUCT, key, "onnxruntime"][None].median for key in operations}
    yield "one large matrix product: " + ", ".join(
        f"{key} {rate / 1e6:.0f} GOP/s" for key, rate in rates.items()
    )
    for precision, counts in operations.items():
        row = kinds[ROUTED, precision, "onnxruntime"]
        frame, engine = row[10].median, np.median([each.engine for each in row[10].results])
        floor = min(each.median for each in entrants if (each.name, each.precision) == (PLAIN, precision))
        limit, first, last = sum(counts[key] / rates[key] for key in counts), row[min(row)], row[max(row)]
        shares = (
            f"{np.median([time.fusion for time in each.results]) / each.median:.1%} at {each.tasks}"
            for each in row.values()
        )
        yield f"\na frame with ten routed experts, {precision} on onnxruntime:"
        yield f"  {frame / kinds[PLAIN, 'fp32', 'onnxruntime'][None].median:.2f} of the plain fp32 pass there"
        yield f"  {frame / floor:.2f} of the fastest plain {precision} pass"
        yield f"  {kinds[LOOP, 'fp32', 'pytorch'][10].median / frame:.1f} times as fast as the papers' loop"
        yield f"  {last.tasks} tasks cost {last.median / first.median:.2f} times {first.tasks}"
        yield f"  scoring, filtering and fusion take {', '.join(shares)} tasks"
        yield f"  the limit for its {counts.total() / 1e9:.2f} GOP is {limit:.1f} ms"
        yield f"  which is {limit / engine:.0%} of the engine's {engine:.1f} ms"


def save_plot(entrants: Sequence[Entrant], title: str, path: Path) -> None:
    figure = Figure((7.5, 5.6), layout="constrained")
    speed = figure.subplots()
    for kind, row in by_kind(entrants).items():
        if len(row) > 1:
            speed.plot(list(row), [each.median for each in row.values()], "o-", label=", ".join(kind))
        elif kind == (PLAIN, "fp32", "onnxruntime"):
            speed.axhline(row[None].median, color="black", linestyle=":", label=", ".join(kind))
    speed.set(xscale="log", yscale="log", xlabel="tasks", ylabel="median milliseconds a frame")
    speed.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8)
    figure.suptitle(title)
    figure.savefig(path, dpi=90)
