"""An evaluation of inspection as one HTML page. It needs the `report` extra."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mote_edge.evaluation.parts import GOOD, Checked, PartsEvaluation
from mote_edge.reports.rendering import chart, embedded, render
from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.sheets import fitted
from mote_edge.runtime.heads.inspect.heat import draw_inspection
from mote_edge.runtime.system.types import Picture

_MOST_PHOTOS, _SIDE = 24, 360
_FALSE_ALARMS, _MISSED, _CAUGHT = (
    "Good parts that were rejected",
    "Defects that passed",
    "Defects that were caught",
)


class PartsPage:
    """Give `note` to `check_folder`, and then call `render`."""

    def __init__(self) -> None:
        self._shown: dict[str, list[tuple[Checked, str]]] = {_FALSE_ALARMS: [], _MISSED: [], _CAUGHT: []}

    def note(self, checked: Checked, picture: Picture) -> None:
        passed, good = checked.inspection.passed, checked.kind == GOOD
        shown = self._shown[_FALSE_ALARMS if good else _MISSED if passed else _CAUGHT]
        if not (good and passed) and len(shown) < _MOST_PHOTOS:
            small, scale = fitted(picture, _SIDE)
            draw_inspection(small, checked.inspection, scale)
            shown.append((checked, embedded(as_jpeg(small, 80), "image/jpeg")))

    def render(self, bundle: str, checked: Sequence[Checked], result: PartsEvaluation) -> str:
        scores = chart(partial(_draw_scores, checked), 7, 1.2 + 0.35 * len(result.per_kind))
        values = {
            "bundle": bundle,
            "result": result,
            "scores": scores,
            "shown": self._shown,
            "most": _MOST_PHOTOS,
        }
        return render(Path(__file__).with_name("parts.html"), **values)


def _draw_scores(checked: Sequence[Checked], figure: Figure) -> None:
    axes, kinds = figure.subplots(), list(dict.fromkeys((GOOD, *(each.kind for each in checked))))
    for row, kind in enumerate(kinds):
        own = [each.badness for each in checked if each.kind == kind and math.isfinite(each.badness)]
        heights = row + np.random.default_rng(0).uniform(-0.25, 0.25, len(own))
        axes.scatter(own, heights, s=14, color="#14733f" if kind == GOOD else "#bb3329", alpha=0.7)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(kinds)), kinds)
    axes.invert_yaxis()
    axes.set_xlabel("score, as a share of the threshold")
