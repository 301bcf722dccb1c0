"""Teach an edge camera new classes, task after task, without the old photos and without forgetting.

The names here and the command line are the public interface. The sub-packages are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.extras import missing_extra

__all__ = [
    "Candidate",
    "Classifier",
    "Defect",
    "Features",
    "Found",
    "Inspection",
    "Knowledge",
    "ModelFolder",
    "ModelInfo",
    "MoteError",
    "Objects",
    "Prediction",
    "Report",
    "install",
    "pack_update",
    "read_image",
    "restore",
    "rollback",
]
_HOMES = {
    "Candidate": "runtime.heads.label.decider",
    "Classifier": "classifier",
    "Defect": "runtime.heads.inspect.inspection",
    "Features": "runtime.encoder.features",
    "Found": "runtime.heads.find.found",
    "Inspection": "runtime.heads.inspect.inspection",
    "Knowledge": "runtime.heads.label.own_rule",
    "ModelFolder": "model_folder",
    "ModelInfo": "models.store.description",
    "Objects": "runtime.heads.find.found",
    "Prediction": "runtime.heads.label.decider",
    "Report": "runtime.heads.label.report",
    "install": "updates",
    "pack_update": "updates",
    "read_image": "runtime.data.images",
    "restore": "updates",
    "rollback": "updates",
}

if TYPE_CHECKING:
    from mote_edge.classifier import Classifier
    from mote_edge.model_folder import ModelFolder
    from mote_edge.models.store.description import ModelInfo
    from mote_edge.runtime.data.images import read_image
    from mote_edge.runtime.encoder.features import Features
    from mote_edge.runtime.heads.find.found import Found, Objects
    from mote_edge.runtime.heads.inspect.inspection import Defect, Inspection
    from mote_edge.runtime.heads.label.decider import Candidate, Prediction
    from mote_edge.runtime.heads.label.own_rule import Knowledge
    from mote_edge.runtime.heads.label.report import Report
    from mote_edge.updates import install, pack_update, restore, rollback
else:

    def __getattr__(name: str) -> object:
        """Import on first use, so that the command line starts without OpenCV and can say what is missing."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return getattr(import_module(f"mote_edge.{_HOMES[name]}"), name)
        except ImportError as error:
            raise missing_extra(error) from error
