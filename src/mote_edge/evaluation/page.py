"""An evaluation as one HTML page. It needs the `report` extra."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from mote_edge.evaluation.comparison import Comparison
from mote_edge.evaluation.measuring import Answer, Evaluation, FolderAnswers
from mote_edge.evaluation.thresholds import Trade, trade_at, trade_for
from mote_edge.reports.rendering import chart, embedded, render
from mote_edge.runtime.data.archives import as_given
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.system.types import Picture

_WORST_CLASSES = 10
_PHOTOS_A_CLASS = 6
_PHOTOS_A_LIST = 24
_THUMBNAIL = 144
_MATRIX_CLASSES = 100
_LONGEST_NAME = 32
_THRESHOLDS = (0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_BLUE, _RED, _GREEN = "#2563c9", "#c2410c", "#14733f"


class Mistake(NamedTuple):
    answer: Answer
    file: str
    image: str


class EvaluationPage:
    """Give `note` to `classify_folder`, and then call `render`."""

    def __init__(self, preprocessing: Preprocessing, taught: Collection[str]) -> None:
        self._taught = taught
        self._rejected: list[Mistake] = []
        self._labelled: list[Mistake] = []
        self._thumbnail = replace(preprocessing, size=_THUMBNAIL)
        self._mistakes: defaultdict[str, list[Mistake]] = defaultdict(list)

    def note(self, answer: Answer, path: Path, picture: Picture) -> None:
        """Keep the most confident mistakes and the least confident rejections, as the model saw them."""
        taught, lists = answer.truth in self._taught, []
        if not (taught or answer.unknown or answer.empty):
            lists.append((self._labelled, _PHOTOS_A_LIST))
        if taught and answer.unknown:
            lists.append((self._rejected, _PHOTOS_A_LIST))
        if taught and not answer.right:  # also if it was rejected, as a class's accuracy is from before that
            lists.append((self._mistakes[answer.truth], _PHOTOS_A_CLASS))
        for kept, most in lists:
            pixels = self._thumbnail(picture)[..., ::-1]
            jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
            kept.append(Mistake(answer, path.name, embedded(jpeg, "image/jpeg")))
            kept.sort(key=lambda mistake: mistake.answer.confidence, reverse=kept is not self._rejected)
            del kept[most:]

    def render(
        self,
        bundle: str,
        answered: FolderAnswers,
        result: Evaluation,
        comparison: Comparison | None,
        precision: float | None = None,
    ) -> str:
        """With a `precision`, the page gives the threshold that reaches it."""
        answers = answered.answers
        chosen = None if precision is None else trade_for(answered, precision)
        thresholds = {*_THRESHOLDS, result.threshold, chosen.threshold if chosen else 0}
        trades = [trade_at(answered, threshold) for threshold in sorted(thresholds)]
        confusions = Counter((answer.truth, answer.best) for answer in answers if not answer.right)
        shown, classes = _most_confused(answers)
        side = 3.2 + 0.125 * max(len(shown), 12)
        weakest = sorted(result.per_class.items(), key=lambda item: item[1].accuracy)
        return render(
            Path(__file__).with_name("evaluation.html"),
            bundle=bundle,
            result=result,
            comparison=comparison,
            trades=trades,
            precision=precision,
            chosen=chosen,
            curve=chart(partial(_draw_trade, answers, result, chosen), 4.6, 3.6),
            reliability=chart(partial(_draw_reliability, answers), 4.6, 3.6),
            matrix=chart(partial(_draw_matrix, answers, shown), side + 0.8, side),
            matrix_inches=side + 0.8,
            matrix_classes=(len(shown), classes),
            confusions=confusions.most_common(10),
            worst=[
                (name, each, self._mistakes[name])
                for name, each in weakest[:_WORST_CLASSES]
                if self._mistakes[name]
            ],
            classes=weakest,
            rejected=self._rejected,
            labelled=self._labelled,
            unreadable=[str(as_given(path)) for path in answered.unreadable],
        )


def _most_confused(answers: Sequence[Answer]) -> tuple[list[str], int]:
    """Choose the classes for the matrix, and count all that it might have had."""
    errors: Counter[str] = Counter()
    for answer in answers:
        errors[answer.truth] += not answer.right
        errors[answer.best] += not answer.right
    return sorted(name for name, _ in errors.most_common(_MATRIX_CLASSES)), len(errors)


def _draw_trade(answers: Sequence[Answer], result: Evaluation, chosen: Trade | None, figure: Any) -> None:
    right = np.array([answer.right for answer in sorted(answers, key=lambda answer: -answer.confidence)])
    answered, axes = np.arange(1, len(right) + 1), figure.add_subplot()
    axes.plot(100 * answered / len(right), 100 * right.cumsum() / answered, color=_BLUE)
    if result.answered_accuracy is not None:
        now = 100 * (1 - result.unknown_rate), 100 * result.answered_accuracy
        axes.plot(*now, "o", color=_RED, label=f"threshold {result.threshold:g}")
    if chosen and chosen.accuracy is not None:
        point = 100 * chosen.answered, 100 * chosen.accuracy
        axes.plot(*point, "D", color=_GREEN, label=f"threshold {chosen.threshold:g}, for the precision")
    if len(axes.lines) > 1:
        axes.legend(loc="lower left")
    axes.set(xlabel="photos answered, %", ylabel="accuracy of the answers, %", xlim=(0, 102))
    axes.set_ylim(top=100.5)
    axes.grid(alpha=0.3)


def _draw_reliability(answers: Sequence[Answer], figure: Any) -> None:
    confidence, right = np.array([(answer.confidence, answer.right) for answer in answers]).T
    spans, axes = np.minimum((confidence * 10).astype(int), 9), figure.add_subplot()
    points = [(confidence[spans == span].mean(), right[spans == span].mean()) for span in np.unique(spans)]
    sizes = 10 + 400 * np.unique(spans, return_counts=True)[1] / len(spans)
    axes.plot([0, 100], [0, 100], "--", color="grey", label="perfectly calibrated")
    axes.scatter(*(100 * np.array(points).T), s=sizes, color=_BLUE, clip_on=False)
    axes.set(xlabel="confidence, % (larger dots hold more photos)", ylabel="accuracy, %")
    axes.legend(loc="upper left")
    axes.grid(alpha=0.3)


def _draw_matrix(answers: Sequence[Answer], names: list[str], figure: Any) -> None:
    place, photos = {name: index for index, name in enumerate(names)}, Counter(a.truth for a in answers)
    percent = np.zeros((len(names), len(names)))
    for answer in answers:
        if answer.truth in place and answer.best in place:
            percent[place[answer.truth], place[answer.best]] += 100 / photos[answer.truth]
    axes = figure.add_subplot()
    image = axes.imshow(
        np.ma.masked_equal(percent, 0), cmap="Blues", vmin=-25, vmax=100, interpolation="none"
    )
    labels = [name if len(name) <= _LONGEST_NAME else f"{name[:15]}…{name[-16:]}" for name in names]
    axes.set_xticks(range(len(names)), labels, rotation=90, fontsize=8)
    axes.set_yticks(range(len(names)), labels, fontsize=8)
    axes.set(xlabel="best class", ylabel="true class")
    axes.grid(alpha=0.12)
    figure.colorbar(image, shrink=0.5, label="% of the true class's photos").ax.set_ylim(0, 100)
