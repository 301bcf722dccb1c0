"""An evaluation of finding as one HTML page. It needs the `report` extra."""

from itertools import compress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mote_edge.evaluation.objects import ObjectEvaluation
from mote_edge.reports.rendering import embedded, render
from mote_edge.runtime.data.box_folders import Scene
from mote_edge.runtime.data.sheets import GREEN, ORANGE, RED, draw_box, fitted
from mote_edge.runtime.heads.find.scoring import Marked
from mote_edge.runtime.system.types import Picture

_MOST_PHOTOS = 48
_SIDE = 640


class Miss(NamedTuple):
    file: str
    image: str
    missed: list[str]
    wrong: list[str]


class ObjectsPage:
    """Give `note` to `evaluate_objects`, and then call `render`."""

    def __init__(self) -> None:
        self._misses: list[Miss] = []
        self._faulty = 0

    def note(self, path: Path, scene: Scene, marked: Marked) -> None:
        """Keep the photos with the most mistakes."""
        missed = list(compress(scene.names, ~marked.hit))
        wrong = [each.label for each in compress(marked.found, ~marked.right) if each.label]
        if missed or wrong:
            jpeg = cv2.imencode(".jpg", _drawn(scene, marked), [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
            self._faulty += 1
            self._misses.append(Miss(path.name, embedded(jpeg, "image/jpeg"), missed, wrong))
            self._misses.sort(key=lambda miss: -len(miss.missed) - len(miss.wrong))
            del self._misses[_MOST_PHOTOS:]

    def render(self, bundle: str, result: ObjectEvaluation) -> str:
        return render(
            Path(__file__).with_name("objects.html"),
            bundle=bundle,
            result=result,
            classes=sorted(result.per_class.items(), key=lambda item: item[1].f1),
            misses=self._misses,
            faulty=self._faulty,
        )


def _drawn(scene: Scene, marked: Marked) -> Picture:
    picture, scale = fitted(scene.picture, _SIDE)
    for box, name in compress(zip(scene.boxes, scene.names, strict=True), ~marked.hit):
        draw_box(picture, box * scale, f"missed {name}", ORANGE)
    for each, right in zip(marked.found, marked.right, strict=True):
        draw_box(picture, np.multiply(each.box, scale), each.label or each.state, GREEN if right else RED)
    return picture
