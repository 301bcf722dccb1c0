"""Teach an edge camera new classes, task after task, without the old photos and without forgetting.

The names here and the command line are the public interface. The sub-packages are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mote_edge.runtime.errors import MoteError
from mote_edge.runtime.extras import missing_extra

__all__ = ["Candidate", "Classifier", "MoteError", "Prediction", "read_image"]
_HOMES = {
    "Candidate": "runtime.decisions.decider",
    "Classifier": "runtime.classifier",
    "Prediction": "runtime.decisions.decider",
    "read_image": "runtime.images",
}

if TYPE_CHECKING:
    from mote_edge.runtime.classifier import Classifier
    from mote_edge.runtime.decisions.decider import Candidate, Prediction
    from mote_edge.runtime.images import read_image
else:

    def __getattr__(name: str) -> object:
        """Import on first use, so that the command line starts without OpenCV and can say what is missing."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return getattr(import_module(f"mote_edge.{_HOMES[name]}"), name)
        except ImportError as error:
            raise missing_extra(error) from error
