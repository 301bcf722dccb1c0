"""The loop that labels a source."""

from __future__ import annotations

import itertools
from typing import Protocol

from mote_edge.runtime.classifier import Classifier
from mote_edge.runtime.decisions.decider import Prediction
from mote_edge.runtime.sources.feeds import Feeds
from mote_edge.runtime.sources.source import Frame


class Output(Protocol):
    def write(self, frame: Frame, prediction: Prediction) -> None: ...

    def close(self) -> None: ...


def stream(source: Feeds, classifier: Classifier, output: Output, max_frames: int | None = None) -> None:
    """Label frames until the source ends, and close the output however that happens."""
    try:
        for frame in itertools.islice(source.frames(), max_frames):
            output.write(frame, classifier.classify(frame.picture))
    finally:
        output.close()
