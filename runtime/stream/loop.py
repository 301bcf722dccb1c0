"""The loop that labels sources."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from mote_edge.runtime.decisions.decider import Prediction
from mote_edge.runtime.serving.pipeline import Pipeline
from mote_edge.runtime.stream.outputs.output import Labelled, Output, StreamEndedError, answer_fields
from mote_edge.runtime.stream.smoothing import Smoother
from mote_edge.runtime.stream.sources.feeds import Feed, Feeds
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.stream.stillness import StillGate
from mote_edge.runtime.system.events import Event, event

_TICK_S = 0.1


class Serving(Protocol):
    """Holds the pipeline that labels the next frames."""

    @property
    def pipeline(self) -> Pipeline: ...

    def poll(self) -> Sequence[Event]:
        """Called between frames, and while there are none. It may change the pipeline, and must not wait."""


@dataclass(frozen=True)
class Unchanging:
    pipeline: Pipeline

    def poll(self) -> Sequence[Event]:
        return ()


@dataclass(frozen=True)
class StreamSettings:
    steady: float = 0.3
    """Seconds that a new answer must hold."""
    still_levels: float | None = None
    """A picture that changed by no more than this keeps its answer. None runs the engine on every frame."""
    max_frames: int | None = None


class _SourceState:
    """What is remembered of one source's frames."""

    def __init__(self, settings: StreamSettings) -> None:
        self.smoother = Smoother(settings.steady)
        self.gate = None if settings.still_levels is None else StillGate(settings.still_levels)
        self.last: Prediction | None = None


class Stream:
    def __init__(
        self, feeds: Feeds, serving: Serving, outputs: Sequence[Output], settings: StreamSettings
    ) -> None:
        self.frames = 0
        self._feeds, self._serving, self._outputs, self._settings = feeds, serving, outputs, settings
        self._states = {feed.name: _SourceState(settings) for feed in feeds.all}
        self._failing: set[Output] = set()

    def run(self) -> None:
        """Label frames until the sources end, there have been enough, or an output asks for the end."""
        most = self._settings.max_frames
        try:
            while not self._feeds.ended and self.frames != most:
                events, frames = self._feeds.take(_TICK_S)
                for happened in (*events, *self._serving.poll()):
                    if happened["event"] == "source_lost":
                        self._states[happened["source"]] = _SourceState(self._settings)
                    self._announce(happened)
                if frames:
                    self._label(frames[: most and most - self.frames])
                self._check_outputs()
        except StreamEndedError:
            return

    def _label(self, frames: Sequence[tuple[Feed, Frame]]) -> None:
        start, pipeline = time.perf_counter(), self._serving.pipeline
        bundle = pipeline.bundle.id
        states = [self._states[feed.name] for feed, _ in frames]
        pixels = pipeline.resize([frame.region for _, frame in frames])
        moved = [
            place
            for place, (state, (_, frame)) in enumerate(zip(states, frames, strict=True))
            if not (state.gate and state.gate.is_still(pixels[place], frame.clock, bundle))
        ]
        if moved:
            for place, answer in zip(moved, pipeline.decide(pipeline.runner.run(pixels[moved])), strict=True):
                states[place].last = answer
        seconds = time.perf_counter() - start
        for place, (state, (feed, frame)) in enumerate(zip(states, frames, strict=True)):
            assert state.last is not None
            before = state.smoother.steady
            changed = state.smoother.update(state.last, frame.clock)
            labelled = Labelled(
                feed.name, frame, bundle, state.last, state.smoother.steady, seconds, still=place not in moved
            )
            self.frames += 1
            for output in self._outputs:
                output.write(labelled)
            if changed:
                self._announce(_label_changed(labelled, before))

    def _announce(self, happened: Event) -> None:
        for output in self._outputs:
            output.announce(happened)

    def _check_outputs(self) -> None:
        for output in self._outputs:
            fault = output.poll()
            if fault and output not in self._failing:
                self._failing.add(output)
                self._announce(event("output_failed", output=output.name, cause=fault))
            elif not fault and output in self._failing:
                self._failing.remove(output)
                self._announce(event("output_restored", output=output.name))


def _label_changed(labelled: Labelled, before: Prediction | None) -> Event:
    assert labelled.steady is not None
    return {
        **event("label_changed"),
        **labelled.origin(),
        **answer_fields(labelled.steady),
        "previous": before and {"label": before.label, "state": before.state},
    }
