"""A benchmark as a picture. It needs the `report` extra."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from mote_edge.bench.timing import Timing


def save_plot(timings: Sequence[Timing], title: str, path: Path) -> None:
    """Draw each frame's stages end to end, and the range from its least time to its 99th percentile."""
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((9, 1.8 + 0.5 * len(timings)), layout="constrained")
        axes, rows, ends = figure.subplots(), np.arange(len(timings)), np.zeros(len(timings))
        for stage in ("resize", "upload", "engine", "download", "fusion"):
            if any(widths := [timing.stages_ms.get(stage, 0) for timing in timings]):
                axes.barh(rows, widths, 0.6, ends, label=stage)
                ends += widths
        least, median, most = ([each.latency_ms[key] for each in timings] for key in ("min", "median", "p99"))
        axes.hlines(rows, least, most, "black", label="minimum to p99")
        axes.plot(median, rows, "ko", label="median")
        axes.set_yticks(rows, [f"{each.path[-40:]}\n{each.backend}, {each.precision}" for each in timings])
        axes.invert_yaxis()
        axes.set(xlabel="milliseconds from a decoded frame to its label", title=title)
        figure.legend(loc="outside lower center", ncols=7, frameon=False)
        figure.savefig(path, dpi=110)
