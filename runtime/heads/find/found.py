"""The things found in one picture."""

from __future__ import annotations

import importlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mote_edge.runtime.heads.inspect.inspection import Inspection, inspection_field
from mote_edge.runtime.heads.label.decider import TOP, Candidate, Prediction
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats, Json


@dataclass(frozen=True)
class Found:
    box: tuple[float, float, float, float]
    """x0, y0, x1, y1, in pixels of the whole upright picture."""
    label: str | None
    state: str
    """"known", or "unknown", which has no label, class or task."""
    class_id: int | None
    confidence: float
    task: str | None = None
    track: int | None = None
    top: tuple[Candidate, ...] = field(default=(), repr=False, compare=False)
    """The best classes, for the record."""
    inspection: Inspection | None = None
    """Its verdict, where things are inspected."""

    def as_json(self) -> Json:
        record = vars(self) | {"box": [round(edge, 1) for edge in self.box]}
        del record["top"], record["inspection"]
        record |= inspection_field(self.inspection)
        record["confidence"] = round(self.confidence, 4)
        return {key: value for key, value in record.items() if key != "track" or value is not None}


class Objects(tuple[Found, ...]):
    @property
    def boxes(self) -> Floats:
        return np.array([each.box for each in self], float).reshape(-1, 4)

    def prediction(self) -> Prediction:
        """Answer for the whole picture: as its least sure unknown thing or, with none, as its surest."""
        if not self:
            return Prediction(None, "empty", None, 1.0, None, ())
        ranked, labels = sorted(self, key=lambda each: -each.confidence), dict[str, float]()
        for each in ranked:
            if each.label:
                labels.setdefault(each.label, each.confidence)
        top = tuple(Candidate(*pair) for pair in labels.items())[:TOP]
        if unknown := [each for each in ranked if each.label is None]:
            return Prediction(None, "unknown", None, unknown[-1].confidence, None, top)
        best = ranked[0]
        return Prediction(best.label, "known", best.class_id, best.confidence, best.task, top)

    def qualify(self, whole: Prediction) -> Prediction:
        """Make the whole picture's answer unknown if one of its things is."""
        return self.prediction() if whole.state != "unknown" and not all(e.label for e in self) else whole

    def inspection(self, box: tuple[float, float, float, float]) -> Inspection:
        """Answer for the whole picture, whose `box` is given, as its worst thing does."""

        def badness(each: Inspection) -> tuple[bool, float]:
            return not each.passed, each.score / each.threshold if each.score and each.threshold else 0

        every = (each.inspection for each in self if each.inspection is not None)
        return max(every, key=badness, default=Inspection(None, "empty", box))

    def to_supervision(self) -> Any:
        """Give `supervision.Detections`. An unknown thing has the class -1."""
        try:
            supervision = importlib.import_module("supervision")
        except ImportError as error:
            raise MoteError("this needs supervision. Run `pip install supervision`.") from error
        tracks = [each.track for each in self]
        return supervision.Detections(
            xyxy=self.boxes.astype(np.float32),
            confidence=np.array([each.confidence for each in self], np.float32),
            class_id=np.array([-1 if each.class_id is None else each.class_id for each in self], np.int64),
            tracker_id=None if None in tracks else np.array(tracks, np.int64),
            data={"class_name": np.array([each.label or each.state for each in self], str)},
        )
