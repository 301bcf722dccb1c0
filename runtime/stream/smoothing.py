"""From flickering answers to a steady one."""

from dataclasses import replace

from mote_edge.runtime.heads.label.decider import Prediction

Answer = tuple[str, str | None]
"""A state, and the label if it is "known"."""

_UNKNOWN: Answer = ("unknown", None)
_EMPTY: Answer = ("empty", None)
_MARGIN = 0.3
"""The hysteresis: a rival gains only by support that exceeds the steady answer's by more than this."""
_DOUBT = 0.5
"""The most support that a frame gives an answer in another state, and what any class gives "unknown"."""
_MOST_A_FRAME = 0.5
"""So that one frame never changes the answer, however slow the model."""


class Smoother:
    """A cumulative-sum test for each rival of the steady answer.

    Each frame supports its own answer by 1, and others by their confidence, relative to its own unless
    it is unknown.
    A rival sums its lead over the steady answer through time, never going below zero. A plain change wins
    in `seconds`, a narrow one takes longer, and look-alikes that take turns never win.
    """

    def __init__(self, seconds: float) -> None:
        self.steady: Prediction | None = None
        """The latest prediction that gave the steady answer."""
        self._seconds = seconds
        self._leads: dict[Answer, float] = {}
        self._clock: float | None = None

    def update(self, prediction: Prediction, clock: float) -> bool:
        """Take a frame's answer, and say whether the steady one changed."""
        elapsed, self._clock = 0.0 if self._clock is None else clock - self._clock, clock
        answer, held = _answer(prediction), self.steady and _answer(self.steady)
        if answer == held:
            self.steady = prediction
        elif not self._seconds:
            return self._settle(prediction)
        support = _support(prediction, self.steady)
        bar = _MARGIN + (support.get(held, 0) if held else 0)
        if prediction.state == "known":  # so that a scene whose label never settles is not left with the last
            support[_UNKNOWN] = _DOUBT
        weight = min(elapsed / self._seconds, _MOST_A_FRAME) / (1 - _MARGIN) if self._seconds else 0
        self._leads = {
            rival: lead
            for rival in self._leads | support
            if rival != held
            and (lead := self._leads.get(rival, 0) + weight * (support.get(rival, 0) - bar)) > 0
        }
        ripe = {rival for rival, lead in self._leads.items() if lead >= 1 - 1e-6}
        if answer in ripe:
            return self._settle(prediction)
        if _UNKNOWN in ripe and prediction.state == "known":
            return self._settle(replace(prediction, state="unknown", label=None, class_id=None, task=None))
        return False

    def _settle(self, prediction: Prediction) -> bool:
        self.steady, self._leads = prediction, {}
        return True


def _answer(prediction: Prediction) -> Answer:
    return prediction.state, prediction.label


def _support(prediction: Prediction, steady: Prediction | None) -> dict[Answer, float]:
    backgrounds = {
        each.top[0].label for each in (prediction, steady) if each and each.state == "empty" and each.top
    }
    scale = 1 if prediction.state == "unknown" else prediction.confidence or 1
    support: dict[Answer, float] = {}
    for each in prediction.top:
        answer = _EMPTY if each.label in backgrounds else ("known", each.label)
        most = 1 if answer[0] == prediction.state else _DOUBT
        support.setdefault(answer, min(each.confidence / scale, most))
    return {**support, _answer(prediction): 1}
