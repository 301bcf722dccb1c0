"""Measuring inspection on a folder in MVTec's layout: `good/`, and a folder for each kind of defect."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mote_edge.evaluation.measuring import auroc
from mote_edge.runtime.data.archives import unpacked
from mote_edge.runtime.data.folders import PhotoReader, find_photos
from mote_edge.runtime.data.images import read_image
from mote_edge.runtime.data.listing import folders_in
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.heads.inspect.inspection import Inspection
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.types import Picture

GOOD = "good"


class Checked(NamedTuple):
    file: Path
    kind: str
    inspection: Inspection
    located: bool | None
    """Whether its worst place is on the defect. None with no outline, or no heat map."""

    @property
    def badness(self) -> float:
        """Its score as a share of the threshold. A part with no score is worse than any."""
        score, threshold = self.inspection.score, self.inspection.threshold
        return math.inf if score is None or not threshold else score / threshold


@dataclass(frozen=True)
class KindResult:
    images: int
    rejected: float
    auroc: float | None


@dataclass(frozen=True)
class PartsEvaluation:
    good: int
    bad: int
    auroc: float | None
    caught: float | None
    """The share of the bad parts that did not pass."""
    false_alarms: float | None
    located: float | None
    """Of the bad parts that were caught and have an outline: the share whose worst place is on it."""
    unrecognised: int
    """Good parts that were rejected for another reason than a defect."""
    per_kind: dict[str, KindResult]


def check_folder(
    pipeline: Pipeline,
    folder: Path,
    product: str | None,
    note: Callable[[Checked, Picture], None] | None = None,
) -> list[Checked]:
    root = unpacked(folder)
    root = root / "test" if (root / "test").is_dir() else root
    files = {each.name: find_photos(each) for each in folders_in(root)} if root.is_dir() else {}
    if not files.get(GOOD):
        raise MoteError(
            f"{folder} has no photos in {GOOD}/. Put good parts there, and bad ones in folders beside it."
        )
    if not pipeline.inspector().products:
        raise MoteError("no product has good parts to check against. Teach some with `teach --inspect`.")
    expected, reader, checked = product and pipeline.catalogue.require(product).name, PhotoReader(), []
    with progress("inspecting", sum(map(len, files.values()))) as advance:
        for kind, paths in files.items():
            for path, picture in reader.read(paths):
                objects = pipeline.finding().find(picture) if pipeline.finds else None
                inspection, _ = pipeline.inspect(picture, pipeline.classify(picture), objects, expected)
                outline = root.parent / "ground_truth" / kind / f"{path.stem}_mask.png"
                checked.append(Checked(path, kind, inspection, _is_on(outline, inspection, picture)))
                if note:
                    note(checked[-1], picture)
                advance(1)
    reader.report()
    return checked


def summarise_parts(checked: Sequence[Checked]) -> PartsEvaluation:
    good, bad = ([each for each in checked if (each.kind == GOOD) == wanted] for wanted in (True, False))

    def ranked(parts: Sequence[Checked]) -> float | None:
        return (
            auroc(*(np.array([e.badness for e in each]) for each in (parts, good)))
            if parts and good
            else None
        )

    kinds = {each.kind: [e for e in bad if e.kind == each.kind] for each in bad}
    return PartsEvaluation(
        len(good),
        len(bad),
        ranked(bad),
        _rejected(bad),
        _rejected(good),
        _share([e.located for e in bad if e.located is not None and not e.inspection.passed]),
        sum(each.inspection.reason not in (None, "defect") for each in good),
        {kind: KindResult(len(own), _rejected(own) or 0, ranked(own)) for kind, own in kinds.items()},
    )


def _rejected(parts: Sequence[Checked]) -> float | None:
    return _share([not each.inspection.passed for each in parts])


def _share(flags: Sequence[bool]) -> float | None:
    return sum(flags) / len(flags) if flags else None


def _is_on(outline: Path, inspection: Inspection, picture: Picture) -> bool | None:
    """Say whether the worst token's own square holds any of an outlined defect."""
    if inspection.heat is None or not outline.is_file():
        return None
    x0, y0, x1, y1 = map(round, inspection.box)
    mask = cv2.resize(read_image(outline).max(axis=2), picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    inside = (mask > mask.max() // 2)[y0:y1, x0:x1].astype(np.float32)
    cells = cv2.resize(inside, inspection.heat.shape[::-1], interpolation=cv2.INTER_AREA)
    return bool(cells.flat[inspection.heat.argmax()] > 0)
