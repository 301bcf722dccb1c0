"""Which passes a stream's frame may go without."""

import copy

from mote_edge.runtime.device.stages import Answer, Shortcuts
from mote_edge.runtime.heads.label.decider import Prediction
from mote_edge.runtime.stream.smoothing import Smoother
from mote_edge.runtime.stream.stillness import StillGate
from mote_edge.runtime.system.types import Pixels

_SAME_PICTURE = 6.0
"""Levels, of 255."""


class ViewShortcuts(Shortcuts):
    """The full pass confirms each change of the steady answer. Its answer lasts as the picture does."""

    def __init__(self, smoother: Smoother) -> None:
        self._smoother, self._gate = smoother, StillGate(_SAME_PICTURE)
        self._full: Prediction | None = None
        self._last: Answer | None = None
        self._doubted: str | None = None
        """A class that the small pass gave, and that the full pass has not confirmed."""
        self._clock, self._version, self._asked = 0.0, "", False

    def at(self, clock: float, version: str, *, asked: bool) -> "ViewShortcuts":
        """Move on to a frame. One that a trigger `asked` for never gets an earlier answer."""
        self._clock, self._version, self._asked = clock, version, asked
        return self

    @property
    def needs_confirming(self) -> bool:
        """Whether the last frame's answer is the small pass's, and a repeat would make it steady."""
        last = self._last
        return last is not None and last.stage == "small" and self._would_change(last.prediction)

    def trusts(self, small: Prediction) -> bool:
        doubted = small.top[0].label == self._doubted or self._would_change(small)
        self._doubted = small.top[0].label if doubted else None
        return not doubted

    def earlier(self, pixels: Pixels) -> Prediction | None:
        still = self._gate.is_still(pixels, self._clock, self._version)
        return self._full if still and not self._asked else None

    def note(self, answer: Answer) -> None:
        self._last, prediction = answer, answer.prediction
        if answer.stage != "small":
            self._full = prediction
            if prediction.state != "unknown" and prediction.top[0].label == self._doubted:
                self._doubted = None

    def _would_change(self, prediction: Prediction) -> bool:
        return copy.copy(self._smoother).update(prediction, self._clock)
